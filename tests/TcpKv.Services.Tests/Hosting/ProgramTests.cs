using System.Net.Sockets;
using System.Text;
using System.Text.Json;
using TcpKv.Engine;

namespace TcpKv.Services.Tests;

public class ProgramTests
{
    /// <summary>Other theories leave out a model that can't run here. This one makes that visible.</summary>
    [SkippableTheory]
    [InlineData(Contenders.MultiLoop)]
    [InlineData(Contenders.IoUring)]
    public void Linux_model_runs_or_the_server_exits_with_the_reason(string model)
    {
        if (Contenders.WhyNot(model) is { } reason)
        {
            Assert.Equal((1, reason), ServerProcess.Run(model));
            Skip.If(true, reason);
        }

        using var server = TestServer.Start(model);
        Assert.Contains($"Model={model}", server.Log);
    }

    [Fact]
    public void Help_of_the_baseline_leaves_out_the_models()
    {
        (int status, string help) = ServerProcess.Run(Contenders.Kestrel, "--help");

        Assert.Equal(0, status);
        Assert.Contains("--InlineCompletions", help);
        Assert.DoesNotContain("--Model", help);
    }

    [Fact]
    public void Bad_option_exits_with_2_and_one_line() => Assert.Equal(
        (2, "Unknown option 'Loop' on the command line. Did you mean Loops?"), ServerProcess.Run(Contenders.Auto, "--Loop", "2"));

    [Theory]
    [InlineData(Contenders.Auto, "--Port")]
    [InlineData(Contenders.Auto, "--AdminPort")]
    [InlineData(Contenders.Kestrel, "--Port")]
    public void Port_in_use_exits_with_1_and_no_stack_trace(string contender, string option)
    {
        using var first = TestServer.Start(Contenders.EventLoop);

        (int status, string output) = ServerProcess.Run(contender, option, $"{first.Port()}");

        Assert.Equal(1, status);
        Assert.Contains($"listen on {first.EndPoint()}", output);
        Assert.DoesNotContain("   at ", output);
    }

    [SkippableFact]
    public void A_limit_on_the_heap_alone_is_not_taken_for_a_limit_on_stacks()
    {
        Skip.IfNot(OperatingSystem.IsLinux(), "It sets the variables with env.");
        string[] smallHeapOn4Gb = ["DOTNET_GCHeapHardLimit=0x10000000", "DOTNET_GCTotalPhysicalMemory=0x100000000"];
        using var server = StartWithVariables(smallHeapOn4Gb, "--Model", "ThreadPerConnection");

        Assert.Contains(" MaxThreads=682 ", server.Log);
    }

    [Theory]
    [InlineData(Contenders.EventLoopInline)]
    [InlineData(Contenders.KestrelInline)]
    public void Inline_completions_start_beside_the_admin_port_and_sigterm_exits_with_0(string contender)
    {
        using var server = ServerProcess.Start(contender, "--AdminPort", "0");
        Assert.Equal(0, server.Metric("tcpkv_connections_open"));

        server.Terminate();

        Assert.Equal(0, server.WaitForExit());
    }

    [Fact]
    public void Server_logs_lines_of_json_and_exits_when_its_parent_lets_go_of_its_input()
    {
        using var server = ServerProcess.Start(Contenders.Auto, "--LogFormat", "Json");

        server.Process.StandardInput.Close();

        Assert.Equal(0, server.WaitForExit());
        Assert.All(server.Log.Split('\n'), line => Assert.NotEmpty(JsonElement.Parse(line).GetProperty("Message").GetString()!));
    }

    [SkippableFact]
    public void Systemd_is_told_when_the_server_is_ready_and_when_it_stops()
    {
        Skip.IfNot(OperatingSystem.IsLinux(), "Only Linux has systemd.");
        using var folder = new TempFolder();
        using var systemd = new Socket(AddressFamily.Unix, SocketType.Dgram, ProtocolType.Unspecified) { ReceiveTimeout = (int)Wait.Limit.TotalMilliseconds };
        systemd.Bind(new UnixDomainSocketEndPoint(folder.File("notify")));
        using var server = StartWithVariables([$"NOTIFY_SOCKET={folder.File("notify")}"]);
        byte[] datagram = new byte[100];
        string Receive() => Encoding.ASCII.GetString(datagram, 0, systemd.Receive(datagram));

        Assert.Equal("READY=1", Receive());
        server.Terminate();
        Assert.Equal("STOPPING=1", Receive());
    }

    [Fact]
    public void CheckHealth_tells_a_running_server_from_one_that_is_not_tcpkv()
    {
        using var server = TestServer.Start(Contenders.EventLoop, "--AdminPort", "0");
        int Check(string listener) => ServerProcess.Run(Contenders.Auto, "--CheckHealth", "true", "--AdminPort", $"{server.Port(listener)}").Status;

        Assert.Equal((0, 1), (Check("Admin"), Check("KV")));
    }

    [Theory]
    [InlineData(Contenders.Kestrel, "the Kestrel baseline")]
    [InlineData(Contenders.ThreadPerConnection, nameof(IoModel.ThreadPerConnection))]
    public void Option_that_the_model_ignores_is_warned_of_and_not_listed_as_in_force(string contender, string name)
    {
        using var server = TestServer.Start(contender, "--Loops", "3", "--Backlog", "99");

        Assert.Contains($"Warning: Loops is ignored: {name} has no use for it", server.Log);
        Assert.Contains("Backlog=99", server.Log);
        Assert.DoesNotContain("Loops=", server.Log);
    }

    private static ServerProcess StartWithVariables(string[] variables, params string[] options) => ServerProcess.StartProgram(
        "/usr/bin/env", "Options: ", [.. variables, Path.Combine(AppContext.BaseDirectory, "TcpKv.Server"), "--Port", "0", "--ExitWithStdin", "true", .. options]);
}
