"""MIL models. `registry` names them without importing torch; `interface` is what they share."""
