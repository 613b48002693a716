from django.apps import AppConfig
from django.db.models.signals import post_delete, post_migrate


class TracesConfig(AppConfig):
    name = "traces"

    def ready(self) -> None:
        from traces.models import search_index
        from traces.models.owned import owned_kinds
        from traces.models.sign_in import forget_adoption

        post_migrate.connect(search_index.install, sender=self)
        for kind in owned_kinds():
            post_delete.connect(forget_adoption, sender=kind)
