"""What every page and API route shares: base views, OpenAPI, middleware, forms and responses."""
