from django.apps import AppConfig
from django.contrib.auth.signals import user_logged_in


class AccountsConfig(AppConfig):
    name = "traces.accounts"

    def ready(self) -> None:
        from traces.accounts import signals

        user_logged_in.connect(signals.offer_adoption)
        user_logged_in.connect(signals.remember_browser)
        user_logged_in.connect(signals.keep_open_forms_valid)
