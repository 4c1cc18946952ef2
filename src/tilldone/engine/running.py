from tilldone.engine.places import place_for as place_for
