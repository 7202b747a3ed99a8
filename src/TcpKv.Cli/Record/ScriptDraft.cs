using System.Text;
using System.Text.RegularExpressions;
using TcpKv.Cli.Load.Scripts;

namespace TcpKv.Cli.Record;

/// <summary>Decides which exchanges of a recording come once for each connection, and which are its requests.</summary>
internal sealed partial class ScriptDraft
{
    /// <summary>No usual login takes more round trips. More messages than this are a load of logins.</summary>
    private const int MaxLoginSteps = 4;

    private readonly List<string> _notes = [];
    private readonly List<string> _problems = [];
    private readonly List<string> _connect;
    private readonly List<string> _requests;

    /// <exception cref="CliException">There is nothing that a script could repeat.</exception>
    public ScriptDraft(IReadOnlyList<Transcript> transcripts, string? unique)
    {
        if (transcripts.Any(transcript => transcript.ToExchanges() is [{ Send: [0x16, 3, ..] }, ..]))
            throw new CliException("The client spoke TLS, which can't be replayed. Record in plain text, and give load or compare --Tls.");

        _problems.AddRange(ReplayCheck.Problems(transcripts.SelectMany(transcript => transcript.ToExchanges())));
        List<List<Exchange>> connections = [.. transcripts.Select(Repeatable).Where(exchanges => exchanges.Exists(exchange => exchange.Send.Length > 0))];
        if (connections.Count == 0)
            throw new CliException($"No request with a reply was seen, so no script was written. {string.Join(' ', Problems.Concat(Notes))}".Trim());

        int connectSteps = CountConnectSteps(connections);
        var steps = new StepWriter(unique, _notes, _problems);
        _connect = [.. Enumerable.Range(0, connectSteps).Select(index => steps.Write([.. connections.Select(exchanges => exchanges[index])], weight: 1))];
        _requests =
        [
            .. connections.SelectMany(exchanges => exchanges.Skip(connectSteps)).Where(exchange => exchange.Send.Length > 0)
                .GroupBy(exchange => Convert.ToHexString(exchange.Send))
                .Select(same => steps.Write([.. same], weight: same.Count())),
        ];
        if (connectSteps > 0)
            _notes.Add("The first steps run once for each connection. Move any that should repeat to \"requests\".");
        if (connectSteps > 0 && unique is null)
            _notes.Add("Every connection sends the same bytes. If they hold an id that must differ, put {connection} there, or record with --Unique ID.");
        if (StartsShortRun(connections[0], connectSteps) && !IsSameKind(connections[0][^1].Send, connections[0][connectSteps].Send))
            _notes.Add("The first requests are of a kind that never came again. If they are a login, move them to \"connect\": they have not been tried again.");
        if (unique is not null && !steps.HasFoundUnique)
            _notes.Add("The text of --Unique is in none of the steps.");
    }

    /// <summary>What the script doesn't express, and what to look at in it.</summary>
    public IEnumerable<string> Notes => _notes.Distinct();

    /// <summary>Why the script won't replay as it is.</summary>
    public IEnumerable<string> Problems => _problems.Distinct();

    public bool HasConnectSteps => _connect.Count > 0;

    public string Summary => $"{_connect.Count} to connect and {_requests.Count} to repeat";

    public string ToJson()
    {
        var json = new StringBuilder();
        foreach (string note in Problems.Concat(Notes))
            json.Append("// ").Append(note).Append('\n');
        return json.Append($"{{\n  \"version\": {Script.Version},\n  \"connect\": {List(_connect)},\n  \"requests\": {List(_requests)}\n}}\n").ToString();

        static string List(List<string> steps) => steps.Count == 0 ? "[]" : $"[\n    {string.Join(",\n    ", steps)}\n  ]";
    }

    /// <summary>
    /// The connect steps are what several connections all begin with. With one connection, they are whatever precedes the first
    /// request that resembles a later one, or else all but the last: a step that was sent once may be one that can't be sent twice.
    /// </summary>
    private static int CountConnectSteps(List<List<Exchange>> connections)
    {
        List<Exchange> first = connections[0];
        int most = connections.Min(exchanges => exchanges.Count) - 1;
        int connectSteps = 0;
        while (connectSteps < most && !IsRepeatedLater(first, connectSteps) && connections.TrueForAll(other => IsSameKind(other[connectSteps].Send, first[connectSteps].Send)))
            connectSteps++;
        return connectSteps;
    }

    /// <summary>
    /// The steps of a login may all start alike. Only its keywords tell it from a few writes, which must not be taken for connect steps, since
    /// those are sent to the server again.
    /// </summary>
    private static bool IsRepeatedLater(List<Exchange> exchanges, int index) =>
        exchanges.Skip(index + 1).Any(later => IsSameKind(later.Send, exchanges[index].Send))
        && !(StartsShortRun(exchanges, index) && LoginWords().IsMatch(Encoding.Latin1.GetString(exchanges[index].Send)));

    /// <summary>Whether a few different messages of one kind start here, and none of that kind comes later.</summary>
    private static bool StartsShortRun(List<Exchange> exchanges, int index)
    {
        byte[][] rest = [.. exchanges.Skip(index).Select(exchange => exchange.Send)];
        byte[][] alike = Array.FindAll(rest, send => IsSameKind(send, rest[0]));
        return alike.Length is > 1 and <= MaxLoginSteps && rest.Take(alike.Length).SequenceEqual(alike)
            && alike.DistinctBy(Convert.ToHexString).Count() == alike.Length;
    }

    /// <summary>A command that logs in, also as Redis frames it, or the name of a SASL mechanism that has a challenge.</summary>
    [GeneratedRegex(@"^(?:\*\d+\r\n\$\d+\r\n)?(?i:AUTH|AUTHENTICATE|LOGIN|LOGON|SASL|CHALLENGE|HELLO|HANDSHAKE)\b|SCRAM-SHA-\d|CRAM-MD5|DIGEST-MD5")]
    private static partial Regex LoginWords();

    // A protocol says what kind of message it is at the start.
    private static bool IsSameKind(byte[] one, byte[] other)
    {
        int kindBytes = ByteText.IsText(one) ? Math.Min(one.Length, one.AsSpan().IndexOf((byte)' ') is > 0 and int space ? space : 10) : Math.Min(one.Length, 4);
        return (one.Length == 0) == (other.Length == 0) && one.AsSpan().CommonPrefixLength(other) >= kindBytes;
    }

    private List<Exchange> Repeatable(Transcript transcript)
    {
        List<Exchange> exchanges = transcript.ToExchanges();
        if (transcript.IsTruncated)
        {
            _notes.Add($"Only the first {Transcript.MaxBytes / 1024} KiB or {Transcript.MaxExchanges} exchanges of a connection are kept.");
        }
        else if (exchanges is [.., { Reply: [] } unanswered])
        {
            _notes.Add($"The last message, {ByteText.Show(unanswered.Send, asHex: false)}, got no reply and is left out: a request is counted by its reply.");
            exchanges.Remove(unanswered);
        }
        else if (transcript.DidServerCloseFirst && exchanges is [.., { Send.Length: > 0 } last])
        {
            _notes.Add($"The server closed after {ByteText.Show(last.Send, asHex: false)}, so that is left out: a script keeps its connections.");
            exchanges.Remove(last);
        }
        return exchanges;
    }
}
