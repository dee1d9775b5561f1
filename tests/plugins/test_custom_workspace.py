import pytest


@pytest.mark.parametrize("kind", ["read", "write"])
def test_a_plugin_gets_no_folder_in_a_workspace(bench, kind):
    bench.script("hello: () => 1", permissions={kind: ["."]})
    (refused,) = bench.run(bench.enable(), base_dir=None, workspace="w")
    assert "needs a folder of this machine" in refused["error"]
