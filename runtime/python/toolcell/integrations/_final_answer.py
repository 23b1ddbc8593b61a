"""Runs in the sandbox, where it gives scripts smolagents' `final_answer`, which ends them."""


def final_answer(*args: object, **kwargs: object) -> None:
    import tools  # type: ignore[import-not-found]

    tools.final_answer(args=args, kwargs=kwargs)
    raise SystemExit
