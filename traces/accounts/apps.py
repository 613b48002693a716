from django.apps import AppConfig
from django.contrib.auth.signals import user_logged_in


class AccountsConfig(AppConfig):
    name = "traces.accounts"

    def ready(self) -> None:
        from traces.accounts import signing_in

        user_logged_in.connect(signing_in.offer_adoption)
        user_logged_in.connect(signing_in.remember_browser)
        user_logged_in.connect(signing_in.keep_open_forms_valid)
