"""`jax.jit`, with updated arguments donated."""

import jax
import jax.numpy as jnp

from benchmarks.contenders import Runner, as_stored, jax_field_programs, jax_further_programs, jax_programs

FORMULATIONS = jax_programs.FORMULATIONS | jax_field_programs.FORMULATIONS | jax_further_programs.FORMULATIONS

# Every call is waited for, so handing it to a dispatch thread would only add latency.
jax.config.update("jax_cpu_enable_async_dispatch", False)


def formulations(case):
    return FORMULATIONS[case.name]


def prepare(formulation, case, args):
    compiled = compilation(formulation, case, args)()
    arrays = [jnp.array(arg) for arg in as_stored(args)]
    updated = case.updated

    def call(*args):
        result = compiled(*args)
        (result[0] if type(result) is tuple else result).block_until_ready()
        return result

    def update(*args):
        for index, array in zip(updated, call(*args), strict=True):
            arrays[index] = array

    return Runner(update, arrays, case.outputs) if updated else Runner(call, tuple(arrays), case.outputs)


def compilation(formulation, case, args):
    """A call that compiles the program and runs nothing."""
    has_doubles = any(arg.dtype == jnp.float64 for arg in args)
    jax.config.update("jax_enable_x64", has_doubles or formulation in jax_field_programs.NEED_64_BITS)
    return lambda: jax.jit(formulation, donate_argnums=case.updated).lower(*as_stored(args)).compile()
