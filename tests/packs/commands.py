"""The `wardian pack` commands, in this process."""

from click.testing import CliRunner

from wardian.cli.main import wardian


def wardian_pack(*args, exits=0):
    done = CliRunner().invoke(wardian, ["pack", *map(str, args)], catch_exceptions=False, standalone_mode=False)
    assert (done.return_value or 0) == exits, done.output
    return done.stdout
