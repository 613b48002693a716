from django.contrib.auth.views import LogoutView
from django.urls import path

from traces.accounts import data, views

app_name = "accounts"

urlpatterns = [
    path("", views.account, name="account"),
    path("sign-in/", views.SignInView.as_view(), name="sign-in"),
    path("sign-up/", views.SignUpView.as_view(), name="sign-up"),
    path("sign-out/", LogoutView.as_view(next_page="/"), name="sign-out"),
    path("password/", views.PasswordView.as_view(), name="password"),
    path("adopt/", views.adopt, name="adopt"),
    path("adopted/", views.settle_adoption, name="settle-adoption"),
    path("traces.zip", data.download_traces, name="download"),
    path("delete/", data.delete_account_page, name="delete"),
    path("tokens/<int:token_id>/revoke/", views.revoke_token, name="revoke-token"),
]
