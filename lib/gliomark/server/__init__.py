"""The MONAI Label app and its routes. Only this package imports monailabel or fastapi."""

from gliomark.server.compat import adapt_monailabel

adapt_monailabel()
