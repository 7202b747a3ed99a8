using System.Net;
using System.Net.Sockets;
using TcpKv.Cli.Reports;
using static TcpKv.Cli.Tests.Compare.Samples;

namespace TcpKv.Cli.Tests.Compare;

public sealed class CompareCommandTests : IDisposable
{
    private static readonly string[] Brief = ["--Regime", "Peak", "--NoWarmUp", "--NoPinning", "--DurationSeconds", "0.1", "--Connections", "4", "--Keys", "100"];

    private readonly TempFolder _folder = new();

    public void Dispose() => _folder.Dispose();

    [Fact]
    public async Task A_run_measures_models_and_targets_and_goes_on_past_one_that_fails()
    {
        using var target = TestServer.Start("EventLoop");

        // Bound and not listening, so that the port is this test's own and refuses every connection.
        using var closed = new Socket(AddressFamily.InterNetwork, SocketType.Stream, ProtocolType.Tcp);
        closed.Bind(new IPEndPoint(IPAddress.Loopback, 0));

        (int status, string output) = await ToolAsync(
        [
            "compare", .. Brief, "--Rounds", "2", "--Models", "EventLoop,EventLoop,Kestrel", "--Output", _folder.Path,
            "--Target", $"[red]mine={target.EndPoint()}", "--Target", $"down={closed.LocalEndPoint}",
        ]);

        Assert.Equal(1, status);
        Assert.Contains("[red]mine", output);
        Assert.Contains("down failed: Can't connect", output);
        Assert.All(["report.html", "results.csv", "results.md"], name => Assert.Contains("EventLoop", File.ReadAllText(_folder.File(name))));

        List<Entry> entries = Entries();
        Assert.Equal(Environment.ProcessorCount > 1 ? 1 : 0, entries.RemoveAll(entry => entry.Name == "Kestrel, server GC" && entry.Works()));
        Assert.Equal(["EventLoop", "EventLoop #2", "Kestrel", "[red]mine", "down"], entries.Select(entry => entry.Name));
        Assert.Equal([2, 2, 2, 2, 0], entries.Select(entry => entry.Values(Metrics.Rate.Key).Count(rate => rate > 0)));
        Assert.Equal([2, 2, 2, 0, 0], entries.Select(entry => entry.Values(Metrics.CpuPerRequest.Key).Count(cost => cost > 0)));
    }

    [Fact]
    public async Task A_model_that_serves_one_client_at_a_time_is_reported_and_not_waited_for()
    {
        (int status, string output) = await ToolAsync(["compare", .. Brief, "--Rounds", "5", "--Models", "Sequential", "--Output", _folder.Path]);

        Assert.Equal(0, status);
        Assert.Contains("Sequential: It never served some of its clients", output);
        Assert.Equal([3], Entries().Single().Values(Metrics.Unserved.Key));
    }

    [SkippableTheory]
    [InlineData(false)]
    [InlineData(true)]
    public void A_pinned_run_that_is_stopped_keeps_its_rounds_and_leaves_no_server(bool crash)
    {
        Skip.IfNot(OperatingSystem.IsLinux(), "It finds the servers in /proc.");
        using var tool = Testing.ServerProcess.StartProgram(
            "tcpkv", "Running Kv", ["compare", .. Brief.Except(["--NoPinning"]), "--Rounds", "1000", "--Models", "EventLoop", "--Output", _folder.Path]);
        Wait.Until(() => File.Exists(_folder.File(ResultsFile.Name)), "the first round");
        string server = Assert.Single(Directory.GetDirectories("/proc"), process => StatusOf(process, "PPid") == $"{tool.Process.Id}");
        Assert.Equal(
            Cli.Compare.CorePlan.ForThisMachine().IsSeparate,
            StatusOf(server, "Cpus_allowed_list") != StatusOf($"/proc/{tool.Process.Id}", "Cpus_allowed_list"));

        if (crash)
            tool.Kill();
        else
            tool.Terminate();

        Assert.Equal(crash ? 137 : ExitCodes.Interrupted, tool.WaitForExit());
        Wait.Until(() => StatusOf(server, "State") is null or ['Z', ..], "the server to end");
        Assert.False(ResultsFile.Load(_folder.File(ResultsFile.Name)).Completed);
        Assert.NotEmpty(Entries().Single().Rounds);
        Assert.Equal(!crash, File.Exists(_folder.File("report.html")));

        static string? StatusOf(string process, string field) => KernelFiles.Field($"{process}/status", field);
    }

    [Theory]
    [InlineData("--Suite Speed", "no suite 'Speed'")]
    [InlineData("--Models Fast", "no model 'Fast'")]
    [InlineData("--Models None", "from 1 to")]
    [InlineData("--Target 127.0.0.1:1", "NAME=HOST:PORT")]
    [InlineData("--Target Kestrel=127.0.0.1:1", "is taken")]
    [InlineData("--Target mine=127.0.0.1:1 --Suite Ingest", "--Target can't join")]
    [InlineData("--Regime Service", "needs --Rate")]
    [InlineData("--App a --Url / --Body no-such-file", "--Body file no-such-file")]
    [InlineData("--App a --Url / --Header Authorization", "--Header number 1 is malformed")]
    [InlineData("--App a --Url / --Header Content-Length:5", "can't be given")]
    [InlineData("--App a --Url / --Url http://127.0.0.1:1/", "the same server")]
    [InlineData("--Method POST", "need --Url")]
    [InlineData("--LoadCommand a", "needs --App")]
    [InlineData("--App a --LoadCommand b", "needs {port}")]
    [InlineData("--App a --LoadCommand b{port2}", "has {port2}")]
    [InlineData("--App a --LoadCommand b{port} --Rate 5", "makes the whole load")]
    [InlineData("--App a --LoadCommand KEY=b{port}", "No shell reads")]
    [InlineData("--App a --Url http://me:hush@127.0.0.1/", "user and password")]
    [InlineData("--App a --Url / -- --Key hush", "Nothing reads the words after --")]
    [InlineData("--Rounds 0", "--Rounds")]
    [InlineData("--Suite All --Pipeline 0", "--Pipeline")]
    [InlineData("--Suite Latency --Workers 5", "--Workers")]
    [InlineData("--Suite Pipelining --Protocol Ingest", "--Protocol")]
    [InlineData("--Suite Heartbeat --Bombardier no-such-file", "no-such-file")]
    public async Task A_bad_flag_is_refused_before_anything_runs(string flags, string cause)
    {
        (int status, string output) = await ToolAsync(["compare", .. flags.Split(' ')]);

        Assert.Equal(2, status);
        Assert.Contains(cause, output);
        Assert.DoesNotContain("Running", output);
    }

    private List<Entry> Entries() => ResultsFile.Load(_folder.File(ResultsFile.Name)).AllScenarios().Single().Entries;
}
