"""The printed maps: a plain sheet for the field, and one with confidence for coordinators."""
