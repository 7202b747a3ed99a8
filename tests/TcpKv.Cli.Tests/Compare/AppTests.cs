using System.Text.Json.Nodes;
using System.Text.RegularExpressions;
using TcpKv.Cli.Compare;
using TcpKv.Cli.Reports;
using static TcpKv.Cli.Tests.Compare.Samples;

namespace TcpKv.Cli.Tests.Compare;

/// <summary><c>compare --App</c> on real programs.</summary>
public sealed class AppTests : IDisposable
{
    private static readonly string[] Brief = ["--Regime", "Peak", "--NoWarmUp", "--NoPinning", "--Rounds", "2", "--DurationSeconds", "0.1", "--Connections", "4"];

    private readonly TempFolder _folder = new();

    private List<Entry> Entries => ResultsFile.Load(_folder.File(ResultsFile.Name)).AllScenarios().Single().Entries;

    [Fact]
    public async Task An_app_with_the_package_is_tried_on_the_models_that_are_named_and_Kestrel_gets_its_spinning_back()
    {
        string web = Examples.Program("Web"), config = _folder.File("web.runtimeconfig.json");
        var json = JsonNode.Parse(File.ReadAllText($"{web}.runtimeconfig.json"))!;
        json["runtimeOptions"]!["configProperties"]!["System.Threading.ThreadPool.UnfairSemaphoreSpinLimit"] = 0;
        File.WriteAllText(config, json.ToJsonString());

        (int status, string output) = await CompareAsync(
            $"dotnet exec --runtimeconfig '{config}' '{web}.dll' --HttpPort {{port}}", "--Url", "/", "--Models", "EventLoop,KestrelInline");

        Assert.True(status == 0, output);
        Assert.Equal(
            [("EventLoop", false), ("Kestrel inline", true)], Entries.Select(row => (row.Name, Spins: Regex.IsMatch(row.Server!, "SpinLimit=(46|118|400) "))));
        Assert.All(Entries, entry => Assert.Equal(2, entry.Values(Metrics.CpuPerRequest.Key).Count(cost => cost > 0)));
    }

    [SkippableFact]
    public async Task A_wrappers_child_is_measured_and_ended_and_Kestrel_is_shown_with_the_line_to_add()
    {
        Skip.If(OperatingSystem.IsWindows(), "The wrapper is sh.");
        string wrapper = $"sh -c '{Examples.Program("Mqtt")} --Port {{port}} & echo $! >> {_folder.File("children")}; wait'";

        (int status, string output) = await CompareAsync($"broker={wrapper}", "--Script", Examples.Script("Mqtt"), "--Models", "EventLoop,Kestrel");

        Assert.True(status == 0, output);
        Assert.All(Entries[0].Values(Metrics.Threads.Key), threads => Assert.True(threads > 1));
        Assert.Equal("broker: Kestrel", Entries[1].Name);
        Assert.Contains("AddKestrelModel()", Entries[1].Unavailable);
        AwaitEnd(_folder.File("children"));
    }

    [Theory]
    [InlineData("no-such-program {port}", "Can't start no-such-program")]
    [InlineData("'FOLDER'", "It is a folder")]
    [InlineData("'MQTT' --Port {port} --TcpServer:Model ThreadPerConnection", "the program ran ThreadPerConnection")]
    [InlineData("'MQTT' --Port {port} --TcpServer:Modle x", "TcpServer:Modle isn't a setting")]
    [InlineData("'TOOL' record --Port {port} --To 127.0.0.1:LISTENER --KeepGoing --Output 'FOLDER/unused'", "builder.WebHost.UseTcpKv()")]
    public async Task An_app_that_cannot_be_compared_is_refused_with_the_cause(string command, string expected)
    {
        using var behind = TestServer.Start(Testing.Contenders.EventLoop);
        command = command.Replace("MQTT", Examples.Program("Mqtt")).Replace("TOOL", Examples.ToolPath)
            .Replace("LISTENER", $"{behind.Port()}").Replace("FOLDER", _folder.Path);

        (int status, string output) = await CompareAsync(command, "--Script", Examples.Script("Mqtt"), "--Models", "EventLoop");

        Assert.Contains(expected, output);
        Assert.Equal(ExitCodes.Failure, status);
    }

    [SkippableFact]
    public async Task A_program_that_runs_no_hook_is_told_why_and_is_ended()
    {
        Skip.If(OperatingSystem.IsWindows(), "The wrapper is sh.");
        string command = $"sh -c 'echo $$ > {_folder.File("pid")}; unset DOTNET_STARTUP_HOOKS; exec {Examples.Program("Shop")}'";

        (int status, string output) = await CompareAsync(command, "--Url", "/");

        Assert.Contains("isn't .NET, is trimmed or compiled with Native AOT", output);
        Assert.Equal(ExitCodes.Failure, status);
        Assert.Throws<ArgumentException>(() => System.Diagnostics.Process.GetProcessById(int.Parse(File.ReadAllText(_folder.File("pid")), null)));
    }

    [SkippableFact]
    public async Task A_wrapper_that_exits_takes_its_background_jobs_with_it()
    {
        Skip.IfNot(OperatingSystem.IsLinux(), "Only Linux finds a process that has left its parent.");

        (int status, string output) = await CompareAsync($"sh -c 'setsid sleep 60 >/dev/null 2>&1 & echo $! > {_folder.File("pid")}'", "--Url", "/");

        Assert.Contains("exited with status 0. No .NET code of it was seen to run.", output);
        Assert.Equal(ExitCodes.Failure, status);
        AwaitEnd(_folder.File("pid"));
    }

    [Fact]
    public async Task An_app_that_never_listens_on_its_port_is_given_up()
    {
        (int status, string output) = await CompareAsync($"'{Examples.Program("Mqtt")}' --Port 0", "--Url", "/", "--StartTimeoutSeconds", "1");

        Assert.Contains("did not listen on port", output);
        Assert.Equal(ExitCodes.Failure, status);
    }

    [Fact]
    public async Task A_wrong_expectation_fails_the_run_and_is_shown_only_on_the_terminal()
    {
        await File.WriteAllTextAsync(_folder.File("s.json"), """{ "requests": [ { "send": "hello\n", "expect": "goodbye\n" } ] }""");

        (int status, string output) = await CompareAsync($"'{Examples.Program("Echo")}' --Port {{port}}", "--Script", _folder.File("s.json"), "--Models", "EventLoop");

        Assert.Equal(ExitCodes.Failure, status);
        Assert.Contains("""requests[0] expected "goodbye\n" and got "hello\n" """.Trim(), output);
        Assert.Equal("The script didn't get the replies that it expects.", Entries[0].Failure);
    }

    [Theory]
    [InlineData("""dotnet "C:\My App\a.dll" --Name 'it"s' "" x""", new[] { "dotnet", @"C:\My App\a.dll", "--Name", "it\"s", "", "x" })]
    [InlineData("run $HOME; --Port={port}", new[] { "run", "$HOME;", "--Port={port}" })]
    public void A_command_is_cut_into_words_and_nothing_in_it_is_expanded(string command, string[] words) =>
        Assert.Equal(words, App.Parse(command, "").Words);

    public void Dispose() => _folder.Dispose();

    private Task<(int Status, string Output)> CompareAsync(string app, params string[] flags) =>
        ToolAsync(["compare", "--App", app, "--Output", _folder.Path, .. Brief, .. flags]);
}
