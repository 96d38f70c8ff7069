def training(*a): pass
