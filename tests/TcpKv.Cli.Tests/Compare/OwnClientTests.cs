using TcpKv.Cli.Reports;
using static TcpKv.Cli.Tests.Compare.Samples;

namespace TcpKv.Cli.Tests.Compare;

/// <summary><c>compare --LoadCommand</c>.</summary>
public sealed class OwnClientTests : AppComparison
{
    [Fact]
    public async Task Grpc_and_SignalR_are_measured_with_their_own_clients()
    {
        string client = $"'{Examples.FrameworksApp}' call http://{{address}}:{{port2}} http://{{address}}:{{port}}/hub";

        string output = await CompareAsync(ExitCodes.Failure, $"{Frameworks} --GrpcPort {{port2}}", ["--Models", "TcpKv", "--LoadCommand", client]);

        Assert.True(Scenarios.Single().Entries.Single().Values(Metrics.CpuPerRun.Key) is [> 0], output);
    }

    [SkippableFact]
    public async Task A_run_that_reaches_a_verdict_prints_it_and_succeeds()
    {
        Skip.IfNot(OperatingSystem.IsLinux(), "The app reads /proc.");
        using var pipes = new TempFolder();
        string app = $"sh '{Fixture("working-server.sh")}' {{port}} '{pipes.Path}'";
        string client = $"sh -c 'echo > $0.request; read reply < $0.reply' '{pipes.File("{port}")}'";

        string output = await CompareAsync(ExitCodes.Success, app, ["--Models", "Kestrel,TcpKv", "--LoadCommand", client], Evidence.LeastRounds);

        Assert.All([output, File.ReadAllText(Folder.File("report.html"))], text => Assert.Contains("Choose TcpKv:", text));
    }

    [SkippableTheory]
    [InlineData("sh -c 'echo no luck on {port}; exit 3'", "exited with status 3. Last output: no luck on")]
    [InlineData("sh -c 'echo stuck on {port}; exec sleep 600'", "didn't end within --LoadTimeoutSeconds 1. Last output: stuck on")]
    [InlineData("no-such-client {port}", "--LoadCommand: Can't start no-such-client")]
    public async Task A_client_that_fails_is_shown_with_its_last_output_which_no_report_gets(string client, string expected)
    {
        Skip.If(OperatingSystem.IsWindows(), "The clients are sh.");

        Assert.Contains(expected, await CompareAsync(ExitCodes.Failure, Stub, ["--Models", "Kestrel", "--LoadCommand", client, "--LoadTimeoutSeconds", "1"]));
        Assert.DoesNotMatch("no luck|stuck on", Reports);
    }

    [SkippableFact]
    public async Task A_crash_shows_the_apps_last_output_which_no_report_gets_and_a_clients_background_job_is_ended()
    {
        Skip.IfNot(OperatingSystem.IsLinux(), "Only Linux finds a process that has left its parent.");
        string app = $"sh -c \"echo Key: hush >&2; echo $$ > {Folder.File("app")}; exec {Stub}\"";
        string client = $"sh -c '(sleep 60 >/dev/null 2>&1 & echo $! > {Folder.File("job")}); kill -9 $(cat {Folder.File("app")}); exit 1' {{port}}";

        string output = await CompareAsync(ExitCodes.Failure, app, ["--Models", "Kestrel", "--LoadCommand", client]);

        Assert.Contains("Last output: Key: hush", output);
        Assert.Contains("The server exited with status 137.", Reports);
        Assert.DoesNotContain("hush", Reports);
        AwaitEnd(Folder.File("job"));
    }

    [SkippableTheory, InlineData("HUP"), InlineData("QUIT")]
    public void A_signal_stops_the_load_command_as_Ctrl_C_does(string signal)
    {
        Skip.IfNot(OperatingSystem.IsLinux(), "It finds the client in /proc.");
        string idFile = Folder.File("client");
        string client = $"sh -c 'echo $$ > {idFile}; exec sleep 60' {{port}}";

        // A run under nohup, or in the background, would have the tool ignore these signals.
        using var tool = Testing.ServerProcess.StartProgram(
            "/usr/bin/env", "Running Custom", [$"--default-signal={signal}", Examples.ToolPath, "compare", "--App", Stub, "--Models", "Kestrel", "--LoadCommand", client]);
        Wait.Until(() => File.Exists(idFile) && File.ReadAllText(idFile).EndsWith('\n'), "the client to start");

        ProgramRun.Signal(tool.Process.Id, signal);

        Assert.Equal(ExitCodes.Interrupted, tool.WaitForExit());
        AwaitEnd(idFile);
    }
}
