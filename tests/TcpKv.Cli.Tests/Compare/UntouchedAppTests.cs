using TcpKv.Cli.Compare;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Tests.Compare;

/// <summary><c>compare --App</c> on programs with no reference to TcpKv.</summary>
public sealed class UntouchedAppTests : AppComparison
{
    private static readonly string[] Brief = ["--DurationSeconds", "0.1", "--Connections", "4"];
    private static readonly string[] InService = [.. Brief, "--Regime", "Service", "--Rate", "200", "--Models", "TcpKv"];

    [Fact]
    public async Task Both_regimes_and_the_curve_are_measured_and_no_secret_is_reported()
    {
        Assert.Empty(Directory.GetFiles(Path.GetDirectoryName(Examples.Program("Shop"))!, "TcpKv*"));

        string output = await CompareAsync(
            ExitCodes.Failure, $"{Shop} --Db me:hush@db", [.. Brief, "--Url", "/orders?key=hush", "--Body", Examples.Script("Shop", "order.json"), "--Header", "Key: hush", "--header=Other: hush"]);

        Assert.Equal([Regime.Service, Regime.Peak, Regime.Curve], Scenarios.Select(scenario => scenario.Regime).Distinct());
        List<Entry> rows = Scenarios[0].Entries;
        Assert.Equal(["Kestrel", "Kestrel, no spinning", "TcpKv"], rows.Select(row => row.Name));
        Assert.All(rows, row => Assert.True(row.Estimate(Metrics.Cores)?.Median > 0 && row.Pooled!.Percentiles[Metrics.P99.Key] > 0));
        Assert.Contains("UseTcpKv()", rows[2].Change!.Steps);
        Assert.Contains("No verdict: The run has 1 round, and a verdict needs 6.", output);
        Assert.NotEmpty(Directory.GetFiles(Folder.File("charts"), "*cpu-against-load*"));
        Assert.DoesNotMatch("hush|quantity", output + Reports);
    }

    [Fact]
    public async Task It_is_served_over_HTTPS_on_the_tools_port_whatever_its_own_settings_say()
    {
        string output = await CompareAsync(
            ExitCodes.Failure, $"{Shop} --urls http://127.0.0.1:0 --Kestrel:Endpoints:Own:Url http://127.0.0.1:0", [.. InService, "--Url", "/products/7", "--Tls"]);

        Assert.True(Scenarios is [{ Entries: [{ Failure: null, Pooled: { Requests: > 0, Errors: 0 } }] }], output);
    }

    [SkippableFact]
    public void It_ends_when_the_tool_is_killed()
    {
        Skip.IfNot(OperatingSystem.IsLinux(), "The wrapper is sh.");

        // The app ignores its port, so the tool is still waiting for the first copy when it is killed.
        string idFile = Folder.File("app");
        string command = $"sh -c \"echo $$ > {idFile}; exec {Shop} --urls http://127.0.0.1:0 --Unused {{port}}\"";
        using var tool = new ProgramRun("env", $"TMPDIR={Folder.Path}", Examples.ToolPath, "compare", "--App", command, "--Url", "/");
        Wait.Until(() => Directory.GetDirectories(Folder.Path, "tcpkv-*").Any(own => File.Exists(Path.Combine(own, "reports.jsonl"))), "the app to start");

        tool.Process.Kill();

        Samples.AwaitEnd(idFile);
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
}
