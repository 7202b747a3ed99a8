namespace TcpKv.Cli.Load.RequestFiles;

/// <summary>
/// Counts how often each request occurs in a file, and what is left out. Its memory is bounded: when a log has too many distinct
/// requests, it keeps a random half of the occurrences so far and of those to come. Each is kept with the same probability, so the
/// proportions hold.
/// </summary>
/// <param name="hostHeader">Names the server under test.</param>
/// <param name="commonHeaders">Lines that replace a request's own headers of the same names.</param>
/// <param name="chosenHost">The host in the file whose requests are wanted; null for the commonest.</param>
internal sealed class RequestCounter(string hostHeader, string[] commonHeaders, string? chosenHost = null)
{
    public const int MaxDistinct = 50_000;

    private const int MaxBytes = 64 << 20;
    private const int ListedHosts = 5;

    /// <summary>A sample of fewer distinct requests than this would no longer be the file's mix.</summary>
    private const int LeastToSample = 5_000;

    private readonly Dictionary<string, HostRequests> _hosts = new(StringComparer.OrdinalIgnoreCase);
    private readonly HostRequests _withoutHost = new();
    private readonly Dictionary<string, (long Count, string First)> _leftOut = [];

    // The seed is fixed, so that two runs on one file send the same mix.
    private readonly Random _random = new(1);
    private long _keepsOneIn = 1;
    private int _distinct;
    private long _bytes;

    /// <summary>Whether <c>--Header</c> replaces this header, so that the file's value is of no account.</summary>
    public bool Replaces(string header) => Array.Exists(commonHeaders, line => HttpHeader.IsNamed(line, header));

    /// <summary>Counts a request to the host that the file names, if it names one.</summary>
    /// <exception cref="FormatException">The file holds more than the limits allow.</exception>
    public void Add(string? host, string method, string target, IEnumerable<string> headers, byte[]? body)
    {
        HostRequests group = host is null ? _withoutHost : RequestsOf(host);
        group.Count++;
        if (_random.NextInt64(_keepsOneIn) != 0)
            return;

        IEnumerable<string> own = headers.Where(line => !HttpHeader.FramesBody(line) && !Replaces(line[..line.IndexOf(':')]));
        var request = HttpRequest.Create(method, target, hostHeader, [.. own, .. commonHeaders], body);
        if (group.Distinct.TryGetValue(request, out HttpRequest? known))
        {
            known.Weight++;
            return;
        }

        group.Distinct.Add(request);
        _distinct++;
        _bytes += request.Bytes;
        while (_distinct > MaxDistinct || _bytes > MaxBytes)
            HalveSample();
    }

    /// <param name="what">Follows a number, as in "with an error status".</param>
    /// <param name="unit">What the file is counted in: "line" or "entry".</param>
    /// <param name="number">Which of them it is.</param>
    public void LeaveOut(string what, string unit, long number) =>
        _leftOut[what] = _leftOut.TryGetValue(what, out (long Count, string First) known) ? (known.Count + 1, known.First) : (1, $"{unit} {number}");

    /// <summary>Leaves out a request that didn't succeed when it was recorded, and gives whether it did so.</summary>
    public bool LeavesOutStatus(int status, string unit, long number)
    {
        if (status is (>= 200 and < 300) or 304)
            return false;

        LeaveOut("whose status wasn't 2xx or 304", unit, number);
        return true;
    }

    /// <summary>Gives the requests for the chosen host, with those that name none.</summary>
    /// <exception cref="FormatException">There is none.</exception>
    public RequestFile ToFile(string path, string format)
    {
        string[] commonestFirst = [.. _hosts.OrderByDescending(named => named.Value.Count).Select(named => named.Key)];
        string? host = chosenHost ?? commonestFirst.FirstOrDefault();
        HostRequests chosen = host is null ? new() : _hosts.GetValueOrDefault(host)
            ?? throw new FormatException($"it has no request for the --RequestsHost that can be sent. Its hosts are: {List(commonestFirst)}");

        HttpRequest[] requests = [.. chosen.Distinct, .. _withoutHost.Distinct];
        List<string> leftOut = [.. _leftOut.Select(cause => $"Left out {cause.Value.Count:N0} {cause.Key} (first at {cause.Value.First}).")];
        if (_hosts.Count > 1)
        {
            string others = List([.. commonestFirst.Where(other => _hosts[other] != chosen)]);
            long ofOthers = _hosts.Values.Sum(other => other.Count) - chosen.Count;
            leftOut.Add($"Left out {ofOthers:N0} for hosts other than {PlainText.Of(host!)}: {others}. --RequestsHost chooses another.");
        }
        if (requests.Length == 0)
            throw new FormatException(string.Join(' ', ["it has no request that can be sent.", .. leftOut]));

        long count = chosen.Count + _withoutHost.Count;
        string kept = _keepsOneIn == 1 ? $"{requests.Length:N0} distinct"
            : $"too many distinct ones to hold, so the load is a random 1 in {_keepsOneIn:N0} of them, with {requests.Length:N0} distinct";
        string read = $"Read {PlainText.Of(Path.GetFileName(path))} as {format}, and took {count:N0} request{(count == 1 ? "" : "s")}: {kept}.";
        return new RequestFile(new HttpRequests(requests, Path.GetFileName(path)), [read, .. leftOut]);
    }

    private static string List(string[] hosts) => hosts is [] ? "none"
        : PlainText.Of(string.Join(", ", hosts.Take(ListedHosts))) + (hosts.Length > ListedHosts ? $" and {hosts.Length - ListedHosts:N0} more" : "");

    private HostRequests RequestsOf(string host)
    {
        if (_hosts.TryGetValue(host, out HostRequests? known))
            return known;
        return _hosts.Count < MaxDistinct ? _hosts[host] = new() : throw new FormatException($"it names more than {MaxDistinct:N0} hosts");
    }

    private void HalveSample()
    {
        if (_distinct < LeastToSample)
            throw new FormatException($"the distinct requests come to more than {MaxBytes >> 20} MiB");

        _keepsOneIn *= 2;
        (_distinct, _bytes) = (0, 0);
        foreach (HostRequests group in _hosts.Values.Append(_withoutHost))
        {
            foreach (HttpRequest request in group.Distinct)
                request.Weight = CountHeads(request.Weight);
            group.Distinct.RemoveWhere(request => request.Weight == 0);
            _distinct += group.Distinct.Count;
            _bytes += group.Distinct.Sum(request => (long)request.Bytes);
        }
    }

    private long CountHeads(long tosses)
    {
        long heads = 0;
        for (; tosses > 0; tosses--)
            heads += _random.Next(2);
        return heads;
    }

    private sealed class HostRequests
    {
        /// <summary>All that the file has, sampled or not.</summary>
        public long Count { get; set; }

        public HashSet<HttpRequest> Distinct { get; } = new(HttpRequest.SameBytes);
    }
}
