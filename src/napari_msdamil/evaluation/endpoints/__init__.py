"""How answers are held against what is known of the patients, for each kind of thing that is predicted."""
