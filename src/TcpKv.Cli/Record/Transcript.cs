namespace TcpKv.Cli.Record;

/// <summary>What the client said, and what the server said next. Either may be empty.</summary>
internal sealed record Exchange(byte[] Send, byte[] Reply);

/// <summary>One connection's bytes, cut into exchanges wherever the client speaks after the server. Any thread may add to it.</summary>
internal sealed class Transcript
{
    /// <summary>In hexadecimal, this much still fits a script file.</summary>
    public const int MaxBytes = 256 * 1024;
    public const int MaxExchanges = 1000;

    private readonly List<(List<byte> Send, List<byte> Reply)> _exchanges = [([], [])];
    private int _bytes;
    private bool? _didServerCloseFirst;

    /// <summary>Whether the rest was relayed, but not kept.</summary>
    public bool IsTruncated { get; private set; }

    public bool DidServerCloseFirst => _didServerCloseFirst == true;

    public void Add(ReadOnlySpan<byte> bytes, bool isFromServer)
    {
        lock (_exchanges)
        {
            if (IsTruncated)
                return;

            if (!isFromServer && _exchanges[^1].Reply.Count > 0)
                _exchanges.Add(([], []));
            (isFromServer ? _exchanges[^1].Reply : _exchanges[^1].Send).AddRange(bytes);
            _bytes += bytes.Length;
            IsTruncated = _bytes > MaxBytes || _exchanges.Count > MaxExchanges;
            if (IsTruncated)
                _exchanges.RemoveAt(_exchanges.Count - 1);
        }
    }

    public void RecordClose(bool isFromServer)
    {
        lock (_exchanges)
            _didServerCloseFirst ??= isFromServer;
    }

    public List<Exchange> ToExchanges()
    {
        lock (_exchanges)
            return [.. _exchanges.Where(said => said.Send.Count + said.Reply.Count > 0).Select(said => new Exchange([.. said.Send], [.. said.Reply]))];
    }
}
