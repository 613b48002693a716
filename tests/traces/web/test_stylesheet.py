import re


def test_a_page_has_one_stylesheet_which_is_cached_and_finds_its_fonts(client, db):
    (address,) = re.findall(r'<link rel="stylesheet" href="([^"]+)"', client.get("/").text)
    sheet = client.get(address)
    fonts = re.findall(r'url\("?([^")]+\.woff2)', sheet.text)

    assert "?v=" in address
    assert "public" in sheet["Cache-Control"]
    assert not sheet.cookies
    assert [client.get(font).status_code for font in fonts] == [200, 200, 200]
