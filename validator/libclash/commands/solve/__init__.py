"""`solve`: the nearest versions and builds that have no failing finding, and the lines that pin them."""
