"""Minimum spanning trees: `rounds` joins the components, and the other modules find their least edges out."""
