from django.apps import AppConfig
from django.db.models.signals import post_delete, post_migrate


class TracesConfig(AppConfig):
    name = "traces"

    def ready(self) -> None:
        from traces.access.kinds import KINDS
        from traces.collections.kind import CollectionKind
        from traces.models import search_index
        from traces.models.sign_in import forget_adoption
        from traces.studies.kind import StudyKind
        from traces.trace.kind import TraceKind

        KINDS[:] = [TraceKind(), StudyKind(), CollectionKind()]
        post_migrate.connect(search_index.install, sender=self)
        for kind in KINDS:
            post_delete.connect(forget_adoption, sender=kind.model)
