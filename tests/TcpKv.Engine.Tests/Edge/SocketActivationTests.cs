using TcpKv.Engine.Edge.Listening;

namespace TcpKv.Engine.Tests.Edge;

public sealed class SocketActivationTests
{
    [SkippableFact]
    public void Sockets_are_ours_only_if_LISTEN_PID_is_our_own_id()
    {
        Skip.If(OperatingSystem.IsWindows(), "Windows has no LISTEN_FDS.");

        Assert.Equal(["unknown"], Read($"{Environment.ProcessId}").Names);
        Assert.All([null, "", $"{Environment.ProcessId + 1}"], process => Assert.Empty(Read(process).Names));
        Assert.Contains("LISTEN_PID", Assert.Throws<TcpServerStartException>(() => Read("$$")).Message);

        static SocketActivation Read(string? process) => new(name => name switch { "LISTEN_PID" => process, "LISTEN_FDS" => "1", _ => null });
    }

    [SkippableFact]
    public void A_server_warns_of_sockets_that_it_leaves_unused()
    {
        Skip.If(OperatingSystem.IsWindows(), "Windows has no LISTEN_FDS.");

        Assert.Equal("misnamed=1 missing=0\nmisnamed=0 missing=1", ChildScenarios.Run(nameof(ChildScenarios.StartWithUnusedSocket), "own", "none"));
    }
}
