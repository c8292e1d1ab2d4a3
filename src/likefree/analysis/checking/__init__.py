"""Can the fitted model produce data like the observed?"""
