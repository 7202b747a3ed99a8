using TcpKv.Cli.Compare;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Tests.Compare;

/// <summary><c>compare --App</c> on programs that have what real services have: a job, a token, or a database that the copies share.</summary>
public sealed class RealServiceTests : AppComparison
{
    private static readonly string[] InService = ["--Regime", "Service", "--Rate", "50", "--DurationSeconds", "0.25"];

    [Fact]
    public async Task A_job_that_only_one_copy_runs_is_shown_and_is_not_counted_against_its_requests()
    {
        string output = await CompareAsync(
            ExitCodes.Failure, $"{Frameworks} --JobLock '{Folder.File("lock")}'", [.. InService, "--Url", "/compute", "--Models", "Kestrel,Kestrel"], rounds: 10);

        Entry[] copies = [.. Scenarios.Single().Entries.OrderBy(entry => entry.Estimate(Metrics.IdleCores)!.Value.Median)];
        Assert.Contains("No verdict: The table lacks a safe change to hold against Kestrel.", output);
        Assert.Contains($"With no load, the copy \"{copies[1].Name}\" used", output);

        // Counted against the requests, the job would make its copy about three times as dear.
        Estimate ratio = Statistics.Compare(copies[0], copies[1], Metrics.CpuPerRequest)!.Value.Ratio;
        Assert.True(ratio is { Low: < 1.25, High: > 0.8 }, output);
    }

    /// <summary>Each copy logs its spin limit before it can crash, so one run shows both.</summary>
    [SkippableFact]
    public async Task Only_plain_Kestrel_spins_and_copies_that_crash_give_no_verdict_and_a_cause_without_the_secret()
    {
        Skip.IfNot(OperatingSystem.IsLinux(), "The app reads the limit from the thread pool that Linux has.");

        string output = await CompareAsync(
            ExitCodes.Failure, $"{Frameworks} --StartLog '{Folder.File("starts")}' --DatabaseLock '{Folder.File("lock")}'", [.. InService, "--Url", "/origin"]);

        int usual = new AppFacts(new EngineReport(1, 0) { Runtime = Environment.Version.Major }, IsUntouched: true).DefaultSpinLimit;
        Assert.Equal(["Auto 0", "Kestrel 0", $"Kestrel {usual}"], File.ReadAllLines(Folder.File("starts")).Skip(1).Order());
        Assert.Equal(2, Scenarios.Single().Entries.Count(entry => entry.Failure is not null));
        Assert.All([output, File.ReadAllText(Folder.File("report.html"))], text =>
        {
            Assert.Contains("No verdict: ", text);
            Assert.Contains("Its last output names System.InvalidOperationException. The database has no connection left.", text);
            Assert.DoesNotContain("Change nothing", text);
        });
        Assert.DoesNotContain("hush", Reports);
    }

    [Fact]
    public async Task A_missing_token_is_found_by_the_first_copy_before_another_starts()
    {
        using var input = new TempFolder();
        IEnumerable<string> paths = Enumerable.Range(0, 3000).Select(number => $"/origin?page={number}").Concat(["/private?key=hush", "/private?key=hush"]);
        File.WriteAllLines(input.File("access.log"), paths.Select(path => $"10.0.0.1 - - [10/Oct/2026:13:55:36 +0000] \"GET {path} HTTP/1.1\" 200 12"));

        string output = await CompareAsync(ExitCodes.Failure, $"{Frameworks} --StartLog '{Folder.File("starts")}'", [.. InService, "--Requests", input.File("access.log")]);

        Assert.Single(File.ReadAllLines(Folder.File("starts")));
        Assert.All([output, Reports], text => Assert.Contains("The server said 401 Unauthorized to GET /private?...", text));
        Assert.Contains("No verdict: The first copy of the app failed.", output);
        Assert.DoesNotContain("hush", output + Reports);
    }

    [SkippableFact]
    public void A_temporary_folder_that_cannot_be_written_is_named()
    {
        Skip.If(OperatingSystem.IsWindows(), "It sets the variable with env.");
        using var tool = new ProgramRun("env", $"TMPDIR={Folder.File("missing")}", Examples.ToolPath, "compare", "--App", Shop, "--Url", "/");

        Assert.Equal(ExitCodes.Failure, tool.WaitForExit());
        Assert.Contains($"Cannot write to the temporary folder {Folder.File("missing")}/. Set the environment variable TMPDIR", tool.Output);
    }

    [Theory, InlineData(null, 1, 16), InlineData(50.0, 1, 8), InlineData(3000.0, 1, 16), InlineData(1000.0, 100, 144), InlineData(1e6, 1000, 1024)]
    [InlineData(1000.0, 13, 30), InlineData(1000.0, 24, 30), InlineData(1000.0, 26, 48)]
    public void The_connections_are_those_that_the_rate_needs(double? rate, int replyMs, int expected) =>
        Assert.Equal(expected, FirstCopy.ConnectionsFor(rate, TimeSpan.FromMilliseconds(replyMs)));

    [Theory, InlineData(2, new[] { 2 }), InlineData(3, new[] { 400, 60, 3 }), InlineData(90, new[] { 100, 90, 110, 100 })]
    public async Task A_reply_time_that_would_overfill_a_database_is_measured_again(int expectedMs, int[] slicesMs)
    {
        var slices = new Queue<int>(slicesMs);

        TimeSpan time = await FirstCopy.FindReplyTimeAsync(rate: 1000, () => Task.FromResult(TimeSpan.FromMilliseconds(slices.Dequeue())));

        Assert.Equal((expectedMs, 0), ((int)time.TotalMilliseconds, slices.Count));
    }

    [Fact]
    public async Task A_variable_before_the_command_is_explained_and_its_value_reaches_no_report()
    {
        string output = await CompareAsync(ExitCodes.Failure, $"Db='Host=db;Password=hush' {Shop}", ["--Url", "/"]);

        Assert.Contains("begin the command with env", output);
        Assert.DoesNotContain("hush", Reports);
    }

    [Theory]
    [InlineData(
        "Unhandled exception. System.InvalidOperationException: hush|---> Npgsql.PostgresException (0x80004005): 53300: sorry, too many clients already",
        "Its last output names System.InvalidOperationException and Npgsql.PostgresException. The database has no connection left.")]
    [InlineData("Unhandled exception. System.Exception: bad key hush.KeyException: x", "Its last output names System.Exception.")]
    [InlineData("Password=hush: Connection refused", "It couldn't connect")]
    public void A_cause_is_told_without_copying_a_message(string lines, string expected)
    {
        string cause = FailureCause.In(lines.Split('|'));

        Assert.StartsWith(expected, cause);
        Assert.DoesNotContain("hush", cause);
    }
}
