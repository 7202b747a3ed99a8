using System.Buffers;

namespace TcpKv.Cli.Load;

/// <summary>HTTP/1.1 requests, each for a URL drawn at random. It outlives a connection, since a server may end one at any time.</summary>
internal sealed class HttpConversation(HttpRequests requests, Random random) : Conversation
{
    private readonly Queue<(int Url, long DueAt)> _asked = new();
    private readonly HttpReplyReader _reader = new(answersHead: requests.Method == "HEAD");
    private readonly bool _asksToClose = requests.AsksToClose;
    private bool _isReused;

    public override IEnumerable<(long DueAt, int Count)> Unanswered => _asked.Select(asked => (asked.DueAt, 1));

    public override void WriteRequests(ArrayBufferWriter<byte> output, int count, long dueAt)
    {
        for (int written = 0; written < count; written++)
        {
            int url = random.Next(requests.Urls.Length);
            requests.Write(output, url);
            _asked.Enqueue((url, dueAt));
        }
        InFlight += count;
    }

    public override int ReadReplies(ReadOnlySpan<byte> input, long now, Tally tally)
    {
        ReadOnlySpan<byte> rest = input;
        while (!rest.IsEmpty && !IsSpent)
        {
            if (InFlight == 0)
            {
                IsSpent = IsIdleTimeout(rest);
                break;
            }
            if (!_reader.TryRead(ref rest))
                break;
            Finish(now, tally);
        }
        return input.Length - rest.Length;
    }

    public override bool TryFinish(long now, Tally tally)
    {
        if (!_reader.EndsAtClose)
            return false;

        Finish(now, tally);
        return true;
    }

    public override bool TrySurviveLoss(string cause, Tally tally)
    {
        // A server that drops every request isn't asked without end.
        if (InFlight > 0 && Replies == 0)
            return false;

        // The server may have closed an idle connection just as the requests left. It may also have acted on them.
        int lost = !requests.IsIdempotent ? InFlight : _isReused && !_reader.HasBegun ? 0 : Math.Min(InFlight, 1);
        for (; lost > 0; lost--)
        {
            _asked.Dequeue();
            tally.Fail(ErrorKind.ConnectionLost, cause);
            Retire();
        }
        return true;
    }

    public override void StartOver(ArrayBufferWriter<byte> output)
    {
        IsSpent = _isReused = false;
        _reader.Reset();
        foreach ((int url, _) in _asked)
            requests.Write(output, url);
    }

    /// <summary>Some servers say 408 before they close an idle connection. Gives false while too little has come to tell.</summary>
    /// <exception cref="ReplyException">It is something else.</exception>
    private static bool IsIdleTimeout(ReadOnlySpan<byte> input)
    {
        ReadOnlySpan<byte> expected = input.StartsWith("HTTP/1.0"u8) ? "HTTP/1.0 408"u8 : "HTTP/1.1 408"u8;
        return input.StartsWith(expected) || (expected.StartsWith(input) ? false : throw Unrequested());
    }

    private void Finish(long now, Tally tally)
    {
        long dueAt = _asked.Dequeue().DueAt;
        if (_reader.Refusal is { } refusal)
            tally.Fail(ErrorKind.Refused, refusal);
        else
            tally.Answer(dueAt, now);
        Retire();
        _isReused = true;
        IsSpent = _reader.IsLast || _asksToClose;
    }
}
