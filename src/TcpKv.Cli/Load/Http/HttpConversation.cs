using System.Buffers;

namespace TcpKv.Cli.Load;

/// <summary>HTTP/1.1 requests, each drawn at random from the mix. It outlives a connection, since a server may end one at any time.</summary>
internal sealed class HttpConversation(HttpRequests requests, Random random) : Conversation
{
    private readonly Queue<(HttpRequest Request, long DueAt)> _pending = new();
    private readonly HttpReplyReader _reader = new();
    private bool _isReused;

    public override IEnumerable<(long DueAt, int Count)> Unanswered => _pending.Select(pending => (pending.DueAt, 1));

    public override void WriteRequests(ArrayBufferWriter<byte> output, int count, long dueAt)
    {
        for (int written = 0; written < count; written++)
        {
            HttpRequest request = requests.Draw(random);
            request.Write(output);
            _pending.Enqueue((request, dueAt));
        }
        InFlight += count;
    }

    public override int ReadReplies(ReadOnlySpan<byte> input, long now, Tally tally)
    {
        ReadOnlySpan<byte> rest = input;
        while (!rest.IsEmpty && !MustReconnect)
        {
            if (InFlight == 0)
            {
                rest = HttpReplyReader.SkipEmptyLines(rest);
                MustReconnect = IsIdleTimeout(rest);
                break;
            }
            if (!_reader.TryRead(ref rest, answersHead: _pending.Peek().Request.Method == "HEAD"))
                break;
            Finish(now, tally);
        }
        return input.Length - rest.Length;
    }

    public override bool TryCompleteReplyAtClose(long now, Tally tally)
    {
        if (!_reader.EndsAtClose)
            return false;

        Finish(now, tally);
        return true;
    }

    public override bool TryRecoverFromDisconnect(string cause, Tally tally)
    {
        // A server that drops a connection before its first reply is not asked again at once.
        if (InFlight > 0 && !_isReused)
            return false;

        // The server may have closed an idle connection just as the requests left. It may also have acted on them.
        for (int index = 0, count = InFlight; index < count; index++)
        {
            (HttpRequest Request, long DueAt) pending = _pending.Dequeue();
            if (pending.Request.IsIdempotent && !(index == 0 && _reader.HasBegun))
            {
                _pending.Enqueue(pending);
                continue;
            }
            tally.Fail(ErrorKind.ConnectionLost, cause);
            Retire();
        }
        return true;
    }

    public override void WriteRetries(ArrayBufferWriter<byte> output)
    {
        ResetConnectionState();
        foreach ((HttpRequest request, _) in _pending)
            request.Write(output);
    }

    /// <summary>The socket has failed, and the requests in flight won't be sent again.</summary>
    public void AbandonRequests()
    {
        ResetConnectionState();
        _pending.Clear();
        InFlight = 0;
    }

    /// <summary>Some servers say 408 before they close an idle connection. Gives false while too little has come to tell.</summary>
    /// <exception cref="ReplyException">It is something else.</exception>
    private static bool IsIdleTimeout(ReadOnlySpan<byte> input)
    {
        ReadOnlySpan<byte> expected = input.StartsWith("HTTP/1.0"u8) ? "HTTP/1.0 408"u8 : "HTTP/1.1 408"u8;
        return input.StartsWith(expected) || (expected.StartsWith(input) ? false : throw Unrequested());
    }

    private void ResetConnectionState()
    {
        MustReconnect = _isReused = false;
        _reader.Reset();
    }

    private void Finish(long now, Tally tally)
    {
        (HttpRequest request, long dueAt) = _pending.Dequeue();
        if (_reader.Refusal is { } refusal)
            tally.Fail(ErrorKind.Refused, $"{refusal} to {request}");
        else
            tally.Answer(dueAt, now);
        Retire();
        _isReused = true;
        MustReconnect = _reader.IsLast || request.AsksToClose;
    }
}
