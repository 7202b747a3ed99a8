namespace TcpKv.Engine.Core;

// Input: lent to the handler straight from the model's buffer. Only what it leaves is copied aside.
internal abstract partial class Connection
{
    private const int BridgeBytes = 1024;

    private ByteQueue _input;
    private bool _needsMoreInput;
    private bool _isInputRefused;
    private bool _hasPeerFinished;
    private bool _isInsideFrame;

    public bool IsInputPaused { get; set; }

    /// <summary>
    /// Whether the model should read. A closing connection reads too, and drops what it gets:
    /// a peer that writes everything before it reads would otherwise never see its replies.
    /// </summary>
    public bool WantsInput => State == ConnectionState.Open
        ? CanTakeFrames && !HasUnansweredInput
        : State != ConnectionState.Closed && !_hasPeerFinished;

    private bool CanTakeFrames => !_isInputRefused && !IsInputPaused && !IsOutputFull
        && (_replies is null || _replies.Count < Listener.Options.MaxPendingReplies);

    private bool HasUnansweredInput => !_input.IsEmpty && !_needsMoreInput && !_isInputRefused;

    private bool CanOfferHeldInput => HasUnansweredInput && CanTakeFrames;

    /// <summary>Bytes that arrive after <see cref="WantsInput"/> turned false are kept, so a model need not cancel a read.</summary>
    public void Receive(Worker worker, ReadOnlySpan<byte> bytes)
    {
        Enter(worker);
        worker.Counters.BytesReceived += bytes.Length;
        if (State != ConnectionState.Open)
        {
            _skipsLinger = false;
            return;
        }

        _activeAt = worker.Now;
        if (!_input.IsEmpty && _needsMoreInput && _input.Length < BridgeBytes && bytes.Length > 2 * BridgeBytes) bytes = Bridge(bytes);
        if (_input.IsEmpty)
        {
            int used = Offer(bytes);
            if (used < bytes.Length && !_isInputRefused) _input.Append(bytes[used..], Pool);
        }
        else
        {
            _input.Append(bytes, Pool);
            OfferHeldInput();
        }
    }

    /// <summary>Shows the handler bytes that <see cref="Receive"/> is about to get.</summary>
    public void Prefetch(ReadOnlySpan<byte> bytes, int pass)
    {
        if (State != ConnectionState.Open) return;

        _worker.BeginCall(_handler!);
        try
        {
            _handler!.Prefetch(bytes, pass);
        }
        catch (Exception error)
        {
            Fail(error);
        }
        _worker.Running = null;
    }

    /// <summary>The peer's FIN.</summary>
    public void ReceiveEnd()
    {
        _hasPeerFinished = true;
        BeginFinishing(CloseReason.PeerClosed);
    }

    /// <summary>Begins an orderly close in which even the input already read is dropped.</summary>
    public void RefuseInput(CloseReason reason)
    {
        _isInputRefused = true;
        BeginFinishing(reason);
    }

    public void ContinueFrame() => _isInsideFrame = true;

    /// <summary>Finishes a small held frame from the start of a large receive, so that the rest needs no copy. Returns the rest.</summary>
    private ReadOnlySpan<byte> Bridge(ReadOnlySpan<byte> bytes)
    {
        _input.Append(bytes[..BridgeBytes], Pool);
        OfferHeldInput();
        if (_input.Length > BridgeBytes) return bytes[BridgeBytes..];

        bytes = bytes[(BridgeBytes - _input.Length)..];
        _input.Clear(Pool);
        return bytes;
    }

    private void OfferHeldInput()
    {
        _input.Consume(Offer(_input.Span), Pool);
        if (_needsMoreInput) _input.Trim(Pool);
    }

    private int Offer(ReadOnlySpan<byte> input)
    {
        _needsMoreInput = false;
        int used = 0;
        _worker.BeginCall(_handler!);
        try
        {
            if (CanTakeFrames) used = OfferFrames(_handler!, input);
        }
        catch (Exception error)
        {
            Fail(error);
        }
        _worker.Running = null;

        if (used == input.Length) return used;

        _skipsLinger = false;
        if (_needsMoreInput && input.Length - used >= Listener.Options.MaxFrameBytes) RefuseInput(CloseReason.FrameTooLarge);
        return used;
    }

    private int OfferFrames(FrameHandler handler, ReadOnlySpan<byte> input)
    {
        var outbox = new Outbox(this);
        ReadOnlySpan<byte> rest = input;
        do
        {
            bool wasInsideFrame = _isInsideFrame;
            _isInsideFrame = false;
            int used = handler.OnReceive(rest, ref outbox);
            if ((uint)used > (uint)rest.Length) ThrowBadCount(used, rest.Length);
            if (used == 0)
            {
                // A handler that paused, or filled the outbox, gets the same bytes again without waiting for more.
                (_needsMoreInput, _isInsideFrame) = (CanTakeFrames, _isInsideFrame || wasInsideFrame);
                break;
            }

            if (!_isInsideFrame) ResetFrameClock();
            rest = rest[used..];
        }
        while (!rest.IsEmpty && CanTakeFrames);
        return input.Length - rest.Length;
    }

    private static void ThrowBadCount(int used, int given) =>
        throw new InvalidOperationException($"OnReceive returned {used}, but was given {given} bytes.");
}
