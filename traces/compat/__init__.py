"""Two other tools' APIs, as translations to and from the site's own jobs. They keep nothing."""
