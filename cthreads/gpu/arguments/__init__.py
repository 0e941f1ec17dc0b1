"""From the arguments of a launch to types, placements and scalars. Nothing is uploaded here."""
