"""What lies in the water: kilometres of lines, numbers of features, and sums of rasters of counts."""
