using TcpKv.Cli.Compare;
using TcpKv.Cli.Reports;
using static TcpKv.Cli.Tests.Compare.Samples;

namespace TcpKv.Cli.Tests.Compare;

/// <summary><c>compare --App</c> on programs with no reference to TcpKv.</summary>
public sealed class UntouchedAppTests : IDisposable
{
    private static readonly string Shop = $"'{Examples.Program("Shop")}'";
    private static readonly string Frameworks = $"'{Examples.FrameworksApp}' --Port {{port}} --GrpcPort {{port2}}";
    private static readonly string[] Brief = ["--DurationSeconds", "0.1", "--Connections", "4"];
    private static readonly string[] InService = [.. Brief, "--Regime", "Service", "--Rate", "200", "--Models", "TcpKv"];

    private readonly TempFolder _folder = new();

    private List<ScenarioResult> Scenarios => [.. ResultsFile.Load(_folder.File(ResultsFile.Name)).AllScenarios()];

    private string Reports => string.Concat(Directory.GetFiles(_folder.Path).Select(File.ReadAllText));

    [Fact]
    public async Task Both_regimes_and_the_curve_are_measured_and_no_secret_is_reported()
    {
        Assert.Empty(Directory.GetFiles(Path.GetDirectoryName(Examples.Program("Shop"))!, "TcpKv*"));

        string output = await CompareAsync(
            ExitCodes.Success, $"{Shop} --Db me:hush@db", [.. Brief, "--Url", "/orders?key=hush", "--Body", Examples.Script("Shop", "order.json"), "--Header", "Key: hush", "--header=Other: hush"]);

        Assert.Equal([Regime.Service, Regime.Peak, Regime.Curve], Scenarios.Select(scenario => scenario.Regime).Distinct());
        List<Entry> rows = Scenarios[0].Entries;
        Assert.Equal(["Kestrel", "Kestrel, no spinning", "Kestrel inline", "TcpKv", "TcpKv, no spinning"], rows.Select(row => row.Name));
        Assert.All(rows, row => Assert.True(row.Estimate(Metrics.Cores)?.Median > 0 && row.Pooled!.Percentiles[Metrics.P99.Key] > 0));
        Assert.Contains("UseTcpKv()", rows[3].Change!.Steps);
        Assert.Contains("Change nothing", output);
        Assert.NotEmpty(Directory.GetFiles(_folder.File("charts"), "*cpu-against-load*"));
        Assert.DoesNotMatch("hush|quantity", output + Reports);
    }

    [Fact]
    public Task It_is_served_over_HTTPS_on_the_tools_port_whatever_its_own_settings_say() =>
        CompareAsync(ExitCodes.Success, $"{Shop} --urls http://127.0.0.1:0 --Kestrel:Endpoints:Own:Url http://127.0.0.1:0", [.. InService, "--Url", "/products/7", "--Tls"]);

    [Fact]
    public async Task Errors_over_the_percentage_fail_a_contender()
    {
        string output = await CompareAsync(ExitCodes.Failure, Shop, [.. InService, "--Url", "/missing", "--MaxErrorPercent", "5"]);

        Assert.Contains("100% of its requests failed. The first: The server said 404 Not Found.", output);
    }

    [Fact]
    public Task A_YARP_proxy_is_measured() => CompareAsync(ExitCodes.Success, Frameworks, [.. InService, "--Url", "/proxy"]);

    [Fact]
    public async Task Grpc_and_SignalR_are_measured_with_their_own_clients()
    {
        string client = $"'{Examples.FrameworksApp}' call http://{{address}}:{{port2}} http://{{address}}:{{port}}/hub";

        await CompareAsync(ExitCodes.Success, Frameworks, ["--Models", "Kestrel,TcpKv", "--LoadCommand", client]);

        Assert.Equal([true, true], Scenarios.Single().Entries.Select(entry => entry.Values(Metrics.CpuPerRun.Key) is [> 0]));
    }

    [SkippableTheory]
    [InlineData("sh -c 'echo no luck on {port}; exit 3'", "exited with status 3. Last output: no luck on")]
    [InlineData("sh -c 'echo stuck on {port}; exec sleep 600'", "didn't end within --LoadTimeoutSeconds 1. Last output: stuck on")]
    [InlineData("no-such-client {port}", "--LoadCommand: Can't start no-such-client")]
    public async Task A_client_that_fails_is_shown_with_its_last_output_which_no_report_gets(string client, string expected)
    {
        Skip.If(OperatingSystem.IsWindows(), "The clients are sh.");

        Assert.Contains(expected, await CompareAsync(ExitCodes.Failure, Shop, ["--Models", "Kestrel", "--LoadCommand", client, "--LoadTimeoutSeconds", "1"]));
        Assert.DoesNotMatch("no luck|stuck on", Reports);
    }

    [SkippableFact]
    public async Task A_crash_shows_the_apps_last_output_which_no_report_gets_and_a_clients_background_job_is_ended()
    {
        Skip.IfNot(OperatingSystem.IsLinux(), "Only Linux finds a process that has left its parent.");
        string app = $"sh -c \"echo Key: hush >&2; echo $$ > {_folder.File("app")}; exec {Shop}\"";
        string client = $"sh -c '(sleep 60 >/dev/null 2>&1 & echo $! > {_folder.File("job")}); kill -9 $(cat {_folder.File("app")}); exit 1' {{port}}";

        string output = await CompareAsync(ExitCodes.Failure, app, ["--Models", "Kestrel", "--LoadCommand", client]);

        Assert.Contains("Last output: Key: hush", output);
        Assert.Contains("The server exited with status 137.", Reports);
        Assert.DoesNotContain("hush", Reports);
        AwaitEnd(_folder.File("job"));
    }

    [SkippableFact]
    public void It_ends_when_the_tool_is_killed()
    {
        Skip.IfNot(OperatingSystem.IsLinux(), "It finds the app in /proc.");
        using var tool = Testing.ServerProcess.StartProgram(
            "tcpkv", "Running Custom", ["compare", "--App", Shop, "--Url", "/products/7", "--NoWarmUp", "--Rounds", "1000", "--Output", _folder.Path, .. InService]);
        Wait.Until(() => File.Exists(_folder.File(ResultsFile.Name)), "the first round");
        string app = Assert.Single(Directory.GetDirectories("/proc"), process => KernelFiles.Field($"{process}/status", "PPid") == $"{tool.Process.Id}");

        tool.Kill();

        Wait.Until(() => KernelFiles.Field($"{app}/status", "State") is null or ['Z', ..], "the app to end");
    }

    [SkippableTheory, InlineData("HUP"), InlineData("QUIT")]
    public void A_signal_stops_the_load_command_as_Ctrl_C_does(string signal)
    {
        Skip.IfNot(OperatingSystem.IsLinux(), "It finds the client in /proc.");
        string idFile = _folder.File("client");
        string client = $"sh -c 'echo $$ > {idFile}; exec sleep 60' {{port}}";

        // A run under nohup, or in the background, would have the tool ignore these signals.
        using var tool = Testing.ServerProcess.StartProgram(
            "/usr/bin/env", "Running Custom", [$"--default-signal={signal}", Examples.ToolPath, "compare", "--App", Shop, "--Models", "Kestrel", "--LoadCommand", client]);
        Wait.Until(() => File.Exists(idFile) && File.ReadAllText(idFile).EndsWith('\n'), "the client to start");

        ProgramRun.Signal(tool.Process.Id, signal);

        Assert.Equal(ExitCodes.Interrupted, tool.WaitForExit());
        AwaitEnd(idFile);
    }

    [Fact]
    public void A_report_quotes_no_query_and_no_fragment() => Assert.Equal(
        "tcpkv --Url '/a?...' '--url=/b#...' --Url /c",
        QuotedCommand.Of(["--Url", "/a?key=hush", "--url=/b#hush", "--Url", "/c"]));

    [Fact]
    public void A_report_quotes_the_users_commands_without_their_arguments() => Assert.Equal(
        "tcpkv --LoadCommand 'h2load ...' '--Header:Key: ...' '--app=new=dotnet Shop.dll ...' --App ./Shop --LoadVia 'ssh ...' --Rate 5",
        QuotedCommand.Of(
        [
            "--LoadCommand", "h2load\t-H 'Key: hush'", "--Header:Key:hush", "--app=new=dotnet Shop.dll --Db me:hush@db", "--App", "./Shop",
            "--LoadVia", "ssh me@host", "--Rate", "5",
        ]));

    public void Dispose() => _folder.Dispose();

    private async Task<string> CompareAsync(int expected, string app, string[] flags)
    {
        (int status, string output) = await ToolAsync(["compare", "--App", app, "--Output", _folder.Path, "--NoWarmUp", "--NoPinning", "--Rounds", "1", .. flags]);
        Assert.True(status == expected, output);
        return output;
    }
}
