using System.Diagnostics.Metrics;
using System.Net;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Routing;
using Microsoft.Extensions.Logging;

namespace TcpKv.AspNetCore.Dispatching;

/// <summary>What an operator sees of the dispatch: two counters, and a line for whatever is moved to the pool.</summary>
internal sealed partial class DispatchReport
{
    private const long PeriodMs = 60_000;
    private const int MaxLinesPerPeriod = 50;
    private const int MaxNameLength = 200;

    private static readonly KeyValuePair<string, object?> OnLoop = new("thread", "loop");
    private static readonly KeyValuePair<string, object?> OnPool = new("thread", "pool");

    private readonly Lock _gate = new();
    private readonly ILogger _logger;
    private readonly Counter<long> _handOvers;
    private readonly Counter<long> _requests;
    private long _periodEnd;
    private int _lines;

    public DispatchReport(ILoggerFactory loggers, IMeterFactory meters)
    {
        _logger = loggers.CreateLogger("TcpKv.AspNetCore");
        Meter meter = meters.Create("TcpKv.Engine");
        _handOvers = meter.CreateCounter<long>("tcpkv.dispatch.handoffs", "{handoff}", "Times that a call held a loop, and another thread took it over.");
        _requests = meter.CreateCounter<long>("tcpkv.dispatch.requests", "{request}", "HTTP requests, by the thread that began their handler.");
    }

    public void CountHandOver() => _handOvers.Add(1);

    public void CountRequest(bool isOnLoop) => Engine.Core.TelemetryQueue.Guard(() => _requests.Add(1, isOnLoop ? OnLoop : OnPool));

    /// <param name="profile">What was moved.</param>
    /// <param name="subject">An endpoint, or a path.</param>
    public void MovedRequests(CallProfile profile, object subject)
    {
        Log(profile, () => LogMoved(NameOf(subject)));
    }

    public void MovedConnections(CallProfile profile, EndPoint port)
    {
        Log(profile, () => LogMoved($"A connection to {port}"));
    }

    public void MovedOpenings(CallProfile profile, EndPoint port)
    {
        Log(profile, () => LogMovedOpenings(port));
    }

    private static string NameOf(object subject)
    {
        string name = subject switch
        {
            RouteEndpoint { RoutePattern.RawText: { } pattern, DisplayName: { } display } when !display.Contains(pattern, StringComparison.Ordinal) =>
                $"{display} at {pattern}",
            // A client chose it, so it is escaped as in a URL.
            string path when path.StartsWith('/') => new PathString(path).ToUriComponent(),
            _ => $"{subject}",
        };
        return name.Length <= MaxNameLength ? name : $"{name[..MaxNameLength]}...";
    }

    // A log that is stuck or broken may be the very thing that was slow, and a task keeps its failure to itself.
    private void Log(CallProfile profile, Action write)
    {
        if (MayLog(profile)) _ = Task.Run(write);
    }

    private bool MayLog(CallProfile profile)
    {
        long now = Environment.TickCount64;
        lock (_gate)
        {
            if (now >= _periodEnd) (_periodEnd, _lines) = (now + PeriodMs, 0);
            if (now - profile.LoggedAt < PeriodMs || _lines == MaxLinesPerPeriod) return false;

            _lines++;
            profile.LoggedAt = now;
            return true;
        }
    }

    [LoggerMessage(3, LogLevel.Warning, "{Code} blocks or computes for long, so it runs on the thread pool for as long as it does")]
    private partial void LogMoved(string code);

    // Every port with TLS comes to this, so it is no warning.
    [LoggerMessage(4, LogLevel.Information, "New connections to {EndPoint} are slow to begin, as with TLS, so they begin on the thread pool")]
    private partial void LogMovedOpenings(EndPoint endPoint);
}
