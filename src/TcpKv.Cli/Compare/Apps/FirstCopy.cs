using System.Diagnostics;
using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>
/// Runs a user's program alone and with its own settings, before any contender starts. That shows what the program is, and a
/// request that it refuses is found in seconds and not after every warm-up.
/// </summary>
internal static class FirstCopy
{
    /// <summary>An access log may have tens of thousands of distinct requests. A missing token shows in the commonest.</summary>
    private const int MostRequests = 200;

    /// <summary>Where some errors are allowed, one failure of a request may be chance.</summary>
    private const int TriesWhereErrorsAreAllowed = 3;

    /// <summary>Three copies with this many connections each leave a few of a stock PostgreSQL's 100 connections for their background jobs.</summary>
    private const int ShareOfDatabase = 30;

    private const int MostTimingSlices = 4;

    private static readonly TimeSpan MostTime = TimeSpan.FromSeconds(5);
    private static readonly TimeSpan TimingSlice = TimeSpan.FromSeconds(0.5);

    /// <summary>A connection always sends its first request, and a slice this short is over before it can send a second.</summary>
    private static readonly TimeSpan OneRequest = TimeSpan.FromMicroseconds(1);

    /// <param name="app">The program.</param>
    /// <param name="workload">Null if the user's own client makes the load.</param>
    /// <param name="run">The comparison.</param>
    /// <param name="cancellation">Ctrl+C.</param>
    /// <exception cref="ContenderException">It didn't start, or didn't answer as the workload needs.</exception>
    public static async Task<AppFacts> ExamineAsync(App app, Workload? workload, CompareRun run, CancellationToken cancellation)
    {
        long start = Stopwatch.GetTimestamp();
        using ServerUnderTest server = await run.Testbed.StartAppAsync(app.On(Contenders.AsConfigured), run.Settings.UsesHttps, cancellation);
        ServerProcess process = server.Process!;
        var facts = new AppFacts(process.Report, IsUntouched: process.Hook == HookProgress.Attached) { StartTime = Stopwatch.GetElapsedTime(start) };
        if (workload?.Http is null)
            return facts;

        Workload oneAtATime = workload with { Connections = 1, Pipeline = 1, BusyEvery = 1, Workers = null, Rate = null, ConnectRate = null };
        try
        {
            await SendEachOnceAsync(server, oneAtATime, cancellation);
            facts = facts with { StartTime = Stopwatch.GetElapsedTime(start) };
            return facts with { ReplyTime = await FindReplyTimeAsync(run.Settings.Rate, TimeRepliesAsync) };
        }
        catch (Exception error) when (error is ContenderException or CliException)
        {
            Exception explained = await ServerProcess.ExplainAsync(error, process, cancellation);
            throw explained as ContenderException ?? new ContenderException(explained.Message);
        }

        async Task<TimeSpan> TimeRepliesAsync()
        {
            LoadResult timed = await RunAsync(server, oneAtATime, TimingSlice, cancellation);
            return timed.Elapsed / Math.Max(1, timed.Requests + timed.ErrorTotal);
        }
    }

    /// <summary>The compiler or a stall of the machine can only lengthen a reply, so a time that would overfill a database is measured again.</summary>
    public static async Task<TimeSpan> FindReplyTimeAsync(double? rate, Func<Task<TimeSpan>> measureAsync)
    {
        List<TimeSpan> times = [await measureAsync()];
        while (times.Count < MostTimingSlices && ConnectionsFor(rate, times[^1]) > ShareOfDatabase)
            times.Add(await measureAsync());
        return times.Min();
    }

    /// <summary>
    /// The connections that carry a rate with hardly a request waiting for one. Each may hold one of the app's database connections,
    /// which all its copies share, so more would only exhaust those.
    /// </summary>
    public static int ConnectionsFor(double? rate, TimeSpan replyTime)
    {
        // Whole steps keep the number the same from run to run, so that two runs can be compared.
        const int Step = 8, WithoutRate = 16, Most = 1024;
        if (rate is null)
            return WithoutRate;

        // By Little's law this many requests are under way on average. Their number has a Poisson distribution.
        double mean = rate.Value * replyTime.TotalSeconds;

        // The room for their bursts shrinks to one standard deviation before the copies take more than a database has.
        int most = mean + Math.Sqrt(mean) <= ShareOfDatabase ? ShareOfDatabase : Most;
        return (int)Math.Clamp(Step * Math.Ceiling((mean + (4 * Math.Sqrt(mean))) / Step), Step, most);
    }

    private static async Task SendEachOnceAsync(ServerUnderTest server, Workload workload, CancellationToken cancellation)
    {
        IReadOnlyList<HttpRequest> all = workload.Http!.All;
        double allowedWeight = all.Sum(request => (long)request.Weight) * workload.MaxErrorPercent / 100;
        (long start, long failedWeight, bool anySucceeded, string? firstFailure) = (Stopwatch.GetTimestamp(), 0, false, null);
        foreach (HttpRequest request in all.OrderByDescending(request => request.Weight).Take(MostRequests))
        {
            if (await SendAsync(server, workload with { Http = new HttpRequests([request]) }, cancellation) is { } error)
                (failedWeight, firstFailure) = (failedWeight + request.Weight, firstFailure ?? Wording.Sentence(error));
            else
                anySucceeded = true;
            if (failedWeight > allowedWeight || Stopwatch.GetElapsedTime(start) > MostTime)
                break;
        }

        if (failedWeight > allowedWeight || (!anySucceeded && workload.MaxErrorPercent < 100))
            throw new ContenderException($"{firstFailure} Check its URL and body, give a token with --Header, or allow more errors with --MaxErrorPercent.");
    }

    /// <returns>What went wrong, or null.</returns>
    private static async Task<string?> SendAsync(ServerUnderTest server, Workload oneRequest, CancellationToken cancellation)
    {
        for (int tries = 1; ; tries++)
        {
            LoadResult result = await RunAsync(server, oneRequest, OneRequest, cancellation);
            if (result.Requests > 0)
                return null;
            if (result.Errors is not [{ } error, ..])
                return $"{oneRequest.Http!.All[0]} got no reply within --TimeoutSeconds {oneRequest.TimeoutSeconds}";
            if (oneRequest.MaxErrorPercent == 0 || tries == TriesWhereErrorsAreAllowed)
                return error.Kind == ErrorKind.Refused ? error.Example : $"{oneRequest.Http!.All[0]} failed: {error.Example}";
        }
    }

    private static async Task<LoadResult> RunAsync(ServerUnderTest server, Workload workload, TimeSpan duration, CancellationToken cancellation)
    {
        LoadResult result = await (await server.ConnectAsync(workload, cancellation)).RunAsync(duration, cancellation);
        cancellation.ThrowIfCancellationRequested();
        return result;
    }
}
