using System.Collections.Concurrent;
using System.Globalization;
using System.Net;
using System.Text.RegularExpressions;

namespace TcpKv.Testing;

/// <summary>What a test can see of a server, in this process or in another. Ports are found in its log, as a user finds them.</summary>
public abstract class RunningServer : IDisposable
{
    private const string DefaultListener = "KV";
    private const int MinPoolThreads = 32;

    private readonly ConcurrentQueue<string> _log = new();
    private readonly ConcurrentQueue<Peer> _peers = new();
    private HttpClient? _admin;

    // Tests block pool threads on sockets whose other end needs the pool too.
    static RunningServer() => ThreadPool.SetMinThreads(Math.Max(MinPoolThreads, Environment.ProcessorCount), MinPoolThreads);

    public string Log => string.Join('\n', _log);

    /// <summary>A client of the admin port. The server needs <c>--AdminPort 0</c>.</summary>
    public HttpClient Admin => _admin ??=
        new(new SocketsHttpHandler { UseProxy = false }) { BaseAddress = new Uri($"http://{EndPoint("Admin")}"), Timeout = Wait.Limit };

    public IPEndPoint EndPoint(string listener = DefaultListener) =>
        Regex.Match(Log, $@"\b{listener} listening on (\S+)", RegexOptions.IgnoreCase) is { Success: true } line
            ? IPEndPoint.Parse(line.Groups[1].Value)
            : throw new InvalidOperationException($"The log names no {listener} port:\n{Log}");

    public int Port(string listener = DefaultListener) => EndPoint(listener).Port;

    /// <summary>A new client, which is closed with the server at the latest.</summary>
    public Peer Connect(string listener = DefaultListener)
    {
        var peer = new Peer(EndPoint(listener));
        _peers.Enqueue(peer);
        return peer;
    }

    /// <summary>The sum of the series in <c>/metrics</c> that have this name, and this label (<c>reason="drain"</c>) if one is given.</summary>
    public double Metric(string name, string label = "")
    {
        string page = "";
        Wait.For(async () => page = await Admin.GetStringAsync("/metrics"));
        MatchCollection series = Regex.Matches(page, $@"^{name}(?:\{{.*{Regex.Escape(label)}.*\}})? (\S+)", RegexOptions.Multiline);
        return series.Count > 0
            ? series.Sum(line => double.Parse(line.Groups[1].Value, CultureInfo.InvariantCulture))
            : throw new InvalidOperationException($"/metrics has no {name} {label}:\n{page}");
    }

    public void Dispose()
    {
        // Clients go first, so that the drain has nobody to wait for.
        while (_peers.TryDequeue(out Peer? peer))
            peer.Dispose();
        _admin?.Dispose();
        Release();
        GC.SuppressFinalize(this);
    }

    protected void Record(string line) => _log.Enqueue(line);

    protected abstract void Release();
}
