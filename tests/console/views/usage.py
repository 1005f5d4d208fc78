def views(scene):
    limits = {"budget": {"daily_usd": 0.002, "monthly_usd": 30}, "user_budget": {"daily_usd": 0.25}}
    scene.patch(f"/agents/{scene.filled.wren}", profile=limits)
    return {
        "costs": ("/usage?by=agent", [], "Days are in UTC."),
        "budgets": ("/usage/budgets", [], "by the top user"),
        "budget": ("/usage/budgets", ["Edit the budget of Wren"], "A day for each user"),
    }
