"""SQL that tells tokens apart, and puts them in order."""

# Sex comes first and death last; the rest of a day is in the order of its names.
TOKEN_ORDER = "subject_id, age_days, starts_with(token, 'sex_') DESC, token = 'death', token"
IS_DISEASE = "length(token) = 3"
IS_OUTCOME = f"({IS_DISEASE} OR token = 'death')"
