"""The commands' cache of compiled programs."""


def keep_compilations() -> None:
    """Keep compiled programs in the user's cache folder, unless JAX has been given another."""
    import jax
    import platformdirs

    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("jaxfeat"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
