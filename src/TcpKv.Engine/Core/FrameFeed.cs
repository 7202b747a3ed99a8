namespace TcpKv.Engine.Core;

/// <summary>Gives input to the handler straight from the model's buffer. Only what it leaves is copied aside.</summary>
internal readonly ref struct FrameFeed(Connection connection, ref Input input, ref HandlerInvoker handler, ref Deadlines deadlines)
{
    private const int SmallFrameBytes = 1024;

    private readonly ref Input _input = ref input;
    private readonly ref HandlerInvoker _handler = ref handler;
    private readonly ref Deadlines _deadlines = ref deadlines;

    public void Deliver(ReadOnlySpan<byte> bytes)
    {
        if (!_input.IsEmpty && _input.NeedsMore && _input.Held.Length < SmallFrameBytes && bytes.Length > 2 * SmallFrameBytes)
            bytes = CompleteHeldFrame(bytes);

        if (_input.IsEmpty)
        {
            int used = Offer(bytes);
            if (used < bytes.Length) _input.Keep(bytes[used..], connection.Pool);
        }
        else
        {
            _input.Keep(bytes, connection.Pool);
            OfferHeld();
        }
    }

    public void OfferHeld()
    {
        int used = Offer(_input.Held);
        _input.Consume(used, connection.Pool);
    }

    /// <summary>Shows the handler bytes that are about to be delivered.</summary>
    public void Prefetch(ReadOnlySpan<byte> bytes, int pass)
    {
        ExecutionContext? outer = _handler.Enter(connection);
        try
        {
            _handler.Current!.Prefetch(bytes, pass);
        }
        catch (Exception error)
        {
            connection.Fail(error);
        }
        _handler.Leave(connection.Worker, outer);
    }

    /// <summary>Finishes a small held frame from the start of a large receive, so that the rest needs no copy. Returns the rest.</summary>
    private ReadOnlySpan<byte> CompleteHeldFrame(ReadOnlySpan<byte> bytes)
    {
        _input.Keep(bytes[..SmallFrameBytes], connection.Pool);
        OfferHeld();
        int left = _input.Held.Length;
        if (left > SmallFrameBytes) return bytes[SmallFrameBytes..];

        _input.Clear(connection.Pool);
        return bytes[(SmallFrameBytes - left)..];
    }

    private int Offer(ReadOnlySpan<byte> bytes)
    {
        _input.BeginOffer();
        int used = 0;
        ExecutionContext? outer = _handler.Enter(connection);
        try
        {
            if (connection.CanTakeFrames) used = OfferFrames(bytes);
        }
        catch (Exception error)
        {
            connection.Fail(error);
        }
        _handler.Leave(connection.Worker, outer);
        if (used == bytes.Length) return used;

        connection.NoteSpareInput();
        if (_input.NeedsMore && bytes.Length - used >= connection.Listener.Options.MaxFrameBytes)
            connection.RefuseInput(CloseReason.FrameTooLarge);
        return used;
    }

    private int OfferFrames(ReadOnlySpan<byte> bytes)
    {
        FrameHandler current = _handler.Current!;
        Outbox outbox = connection.Outbox;
        ReadOnlySpan<byte> rest = bytes;
        do
        {
            bool wasInsideFrame = _input.IsInsideFrame;
            _input.IsInsideFrame = false;
            int used = current.OnReceive(rest, ref outbox);
            if ((uint)used > (uint)rest.Length) ThrowBadCount(used, rest.Length);
            if (used == 0)
            {
                _input.IsInsideFrame |= wasInsideFrame;
                // A handler that paused, or filled the outbox, gets the same bytes again without waiting for more.
                if (connection.CanTakeFrames) _input.AskForMore();
                break;
            }

            if (!_input.IsInsideFrame)
            {
                _input.HasEndedFrame = true;
                _deadlines.ResetFrameClock();
            }
            rest = rest[used..];
        }
        while (!rest.IsEmpty && connection.CanTakeFrames);
        return bytes.Length - rest.Length;
    }

    private static void ThrowBadCount(int used, int given) =>
        throw new InvalidOperationException($"OnReceive returned {used}, but was given {given} bytes.");
}
