"""The hosts by which a site on a private network may be reached.

A page elsewhere can point its own public name at this machine, and would then count as the site's own origin
(DNS rebinding). It cannot do that with an address, or with a name that public DNS does not hand out.
"""

from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest
from django.http.request import split_domain_port, validate_host
from django.utils.deprecation import MiddlewareMixin

PRIVATE_DOMAINS = [".local", ".localhost", ".internal", ".home.arpa", ".lan"]


class PrivateHostMiddleware(MiddlewareMixin):
    def process_request(self, request: HttpRequest) -> None:
        host, _ = split_domain_port(request.get_host())
        # No top-level domain is a number, and only an IPv6 address is in brackets.
        is_address = host.startswith("[") or host.rpartition(".")[2].isdigit()
        if not (is_address or "." not in host or validate_host(host, PRIVATE_DOMAINS + settings.NAMED_HOSTS)):
            raise DisallowedHost("The Host is a public name that is not in HEATMAP_ALLOWED_HOSTS.")
