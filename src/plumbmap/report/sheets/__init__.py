"""The maps for print and for phones: a sheet for the field, one for coordinators, one for each zone, and a KMZ."""
