"""A browser with no JavaScript, for a running site: it keeps cookies, and sends forms."""

import re
from concurrent.futures import ThreadPoolExecutor

import requests

PASSWORD = "plum tree lantern"


def shown_token(page):
    return re.search(r'id="new-token"[^>]*>(heatmap_[^<]+)<', page.text)[1]


class FormClient:
    """It follows no redirect."""

    def __init__(self, site):
        self.site, self.cookies = site, {}

    def request(self, method, path, **options):
        response = self.site.request(method, path, cookies=self.cookies, allow_redirects=False, **options)
        self.cookies = self.cookies | requests.utils.dict_from_cookiejar(response.cookies)
        return response

    def get(self, path):
        return self.request("GET", path, headers={"Accept": "text/html"})

    def post_json(self, path, body):
        return self.request("POST", path, json=body, headers={"Sec-Fetch-Site": "same-origin"})

    def open_form(self, path):
        return {"csrfmiddlewaretoken": re.search(r'middlewaretoken" value="(\w+)"', self.get(path).text)[1]}

    def send(self, path, form, files=None, **fields):
        return self.request("POST", path, data=form | fields, files=files)

    def submit(self, path, **fields):
        return self.send(path, self.open_form(path), **fields)

    def submit_at_once(self, path, copies=4, files=None, **fields):
        """Send one form several times at once, and keep the cookies of the last answer alone."""
        data = self.open_form(path) | fields
        options = {"data": data, "files": files, "cookies": self.cookies, "allow_redirects": False}
        with ThreadPoolExecutor(copies) as pool:
            answers = list(pool.map(lambda _: self.site.request("POST", path, **options), range(copies)))
        self.cookies |= requests.utils.dict_from_cookiejar(answers[-1].cookies)
        return answers

    def sign_up(self, username):
        answer = self.submit("/account/sign-up/", username=username, password1=PASSWORD, password2=PASSWORD)
        assert answer.status_code == 302, answer.text

    def create_token(self):
        return shown_token(self.submit("/account/", name="laptop"))

    def own_traces(self):
        return self.get("/api/traces/?mine=true").json()["results"]
