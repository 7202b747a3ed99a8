namespace TcpKv.Engine.Core;

/// <summary>Makes batches of what the handler wrote, passes them through the stage, and gives them to the model.</summary>
internal readonly ref struct Sender(Connection connection, ref Output output, ref Deadlines deadlines)
{
    private const int UnobservedSendBytes = 128 * 1024;

    private readonly ref Output _output = ref output;
    private readonly ref Deadlines _deadlines = ref deadlines;

    // Where the kernel doesn't report delivery, only the end of a send shows that a slow reader is moving, and some models end a send only when all is taken.
    private bool CanObserveDelivery => OperatingSystem.IsLinux() && !connection.Listener.IsUnixSocket;

    /// <summary>Adds the replies whose tasks have ended to what was written.</summary>
    public void ReleaseReadyReplies()
    {
        try
        {
            _output.ReleaseReadyReplies(connection.Pool);
        }
        catch (Exception error)
        {
            // Later replies can't follow a gap: the peer would take them for answers to the wrong requests.
            _output.DropPendingReplies(connection.Pool);
            connection.Fail(error);
        }
    }

    /// <summary>Sends until nothing is left, or the socket takes no more.</summary>
    public void Flush()
    {
        while (!_output.IsSendInFlight && (_output.HasBatch || TryBeginBatch()))
        {
            ArraySegment<byte> bytes = _output.BeginSend();
            bool isCut = bytes.Count > UnobservedSendBytes && !CanObserveDelivery;
            bool isLast = connection.State == ConnectionState.Flushing && !isCut && !_output.HasWritten
                && connection.ActiveStage is null or { HasFinished: true };
            if (connection.Send(isCut ? bytes[..UnobservedSendBytes] : bytes, isLast, out int sent)) _output.EndSend();
            CountSent(sent);
        }
        // A handler may have asked for room and written nothing.
        if (!_output.HasWritten) _output.DropWritten(connection.Pool);
        if (_output.HalfClose == HalfClose.Requested) SendEarlyFin();
    }

    /// <summary>Ends the send in flight, which took <paramref name="count"/> more bytes.</summary>
    public void Complete(int count)
    {
        _output.EndSend();
        if (connection.State == ConnectionState.Closed) _output.Clear(connection.Pool);
        else CountSent(count);
    }

    /// <summary>False if the model still buffers output. The FIN then counts as a send in flight, and is tried again when that ends.</summary>
    public bool TrySendFin()
    {
        if (connection.TryShutdownSend()) return true;

        _output.BeginSend();
        _deadlines.NoteSendProgress(connection.Now);
        return false;
    }

    private void SendEarlyFin()
    {
        if (_output.IsSendInFlight || connection.State >= ConnectionState.Flushing || connection.ActiveStage is { HasFinished: false }) return;
        if (TrySendFin()) _output.HalfClose = HalfClose.Sent;
    }

    private bool TryBeginBatch()
    {
        if (connection.ActiveStage is { } stage)
        {
            // What is written during an upgrade waits for it, and is dropped if it fails.
            if (_output.HasWritten && !stage.IsUpgrading) stage.Encode(connection, _output.Written);
            if (!stage.IsUpgrading || connection.State != ConnectionState.Open) _output.EndEncoding(stage.Wire.Length, connection.Pool);
            if (connection.State == ConnectionState.Flushing || (_output.HalfClose != HalfClose.None && !stage.IsUpgrading))
                stage.Finish(connection);
            if (connection.State == ConnectionState.Closed || stage.Wire.IsEmpty) return false;

            _output.BeginBatch(ref stage.Wire);
        }
        else
        {
            if (!_output.HasWritten) return false;

            _output.BeginBatch();
        }
        connection.Traffic.BytesSent += _output.UnsentBytes;
        connection.HandleIfMade?.BytesSent += _output.UnsentBytes;
        _deadlines.NoteSendProgress(connection.Now);
        return true;
    }

    private void CountSent(int count)
    {
        if (count == 0) return;

        _output.CountSent(count, connection.Pool);
        connection.NoteSent();
        _deadlines.NoteSendProgress(connection.Now);
        PeerWatch.NoteOutput(ref _deadlines, connection.Now);
    }
}
