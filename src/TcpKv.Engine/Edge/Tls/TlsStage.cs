using TcpKv.Engine.Core;

namespace TcpKv.Engine.Edge.Tls;

/// <summary>TLS between a socket and its handler. The handshake runs elsewhere, and records are handled on the connection's thread.</summary>
internal sealed class TlsStage(TlsPort port, Connection owner) : StreamStage
{
    // A client's first flight, with a long chain of certificates, fits several times.
    private const int MaxBytesDuringHandshake = 64 * 1024;

    private Handshake? _handshake = new(port, owner);
    private bool _isInStep;
    private long _clockStoppedAt = ServerContext.Never;
    private long _dueBeforeStop;
    private ByteQueue _input;
    private RecordLayer? _records;
    private TlsInfo? _info;

    public override TlsInfo? Tls => _records is null ? null : _info ??= port.Describe(_records.Stream);

    public override bool WantsInput => _handshake is null || _input.Length < MaxBytesDuringHandshake;

    public override bool HasPartOfRecord => !_input.IsEmpty;

    public override int HeldBytes => _input.Capacity + (_records?.HeldBytes ?? 0);

    public override void Receive(Connection connection, ReadOnlySpan<byte> bytes)
    {
        _input.Append(bytes, connection.Pool);
        if (_handshake is null) Decrypt();
    }

    public override void Advance(Connection connection)
    {
        if (_handshake is { IsBusy: false }) ContinueHandshake(_handshake);
        if (connection.HasInputEnded && !_isInStep && _handshake is not { HasNegotiated: true }) connection.DeliverEnd();
    }

    public override void Encode(Connection connection, ReadOnlySpan<byte> bytes)
    {
        try
        {
            _records!.Stream.Write(bytes);
        }
        catch (Exception error) when (IsFaultOfSession(error))
        {
            connection.Abort(CloseReason.ConnectionLost);
        }
    }

    public override void Close(Connection connection)
    {
        if (_handshake is not null) connection.Listener.Edge.NoteUnfinished(connection);
        _handshake?.Abandon();
        _records?.Dispose();
        _input.Clear(connection.Pool);
        base.Close(connection);
    }

    protected override void WriteShutdown(Connection connection)
    {
        // The close may linger for seconds, and other handshakes may be waiting for this one's memory.
        _handshake?.Abandon();
        if (connection.State != ConnectionState.Open) _input.Clear(connection.Pool);
        _records?.WriteCloseNotify();
    }

    private static bool IsFaultOfSession(Exception error) => error is not OutOfMemoryException;

    private void ContinueHandshake(Handshake handshake)
    {
        if (_isInStep) EndStep(handshake);

        if (handshake.HasSucceeded) Establish(handshake);
        else if (handshake.Failure is { } failure) Refuse(failure);
        else if (!handshake.HasNegotiated) OfferInput(handshake);
    }

    private void OfferInput(Handshake handshake)
    {
        int record = TlsRecord.Measure(_input.Span);
        if (record == TlsRecord.Invalid)
        {
            Refuse(new(HandshakeFault.NotTls, "the peer doesn't speak TLS"));
        }
        else if (!handshake.HasBegun && _input.Length > HandshakeLimiter.MaxHelloBytes)
        {
            Refuse(HandshakeLimiter.HelloTooLarge);
        }
        else if (record == TlsRecord.Incomplete)
        {
            handshake.AwaitPeer();
        }
        else
        {
            StopClock();
            _isInStep = handshake.TryBeginStep(_input.Span);
        }
    }

    // The waits for memory and for a thread are the server's own, so the handshake's clock stands still.
    private void StopClock()
    {
        if (_clockStoppedAt != ServerContext.Never) return;

        _clockStoppedAt = owner.Now;
        _dueBeforeStop = owner.HandshakeDue;
        owner.HandshakeDue = ServerContext.Never;
    }

    private void EndStep(Handshake handshake)
    {
        if (_dueBeforeStop != ServerContext.Never) owner.HandshakeDue = _dueBeforeStop + (owner.Now - _clockStoppedAt);
        _clockStoppedAt = ServerContext.Never;
        _isInStep = false;
        _input.Consume(handshake.UsedBytes, owner.Pool);
        SendOutput(handshake);
    }

    private void SendOutput(Handshake handshake)
    {
        Wire.Append(handshake.Output.WrittenSpan, owner.Pool);
        handshake.Output.ResetWrittenCount();
    }

    private void Refuse(HandshakeFailure failure)
    {
        owner.Listener.Edge.NoteFailure(RemoteEndPoint, failure.Fault, failure.Detail);
        _handshake!.NotifyOfRefusal();
        SendOutput(_handshake);
        owner.RefuseInput(CloseReason.HandshakeFailed);
    }

    private void Establish(Handshake handshake)
    {
        _handshake = null;
        _records = handshake.Records!;
        _records.RedirectOutput(bytes => Wire.Append(bytes, owner.Pool));
        owner.Establish();
        Decrypt();
    }

    private void Decrypt()
    {
        int length = TlsRecord.Incomplete;
        while (owner.State == ConnectionState.Open && (length = TlsRecord.Measure(_input.Span)) > 0)
        {
            if (!TryDeliverRecord(length))
            {
                length = TlsRecord.Invalid;
                break;
            }
        }
        if (length == TlsRecord.Invalid) owner.Abort(CloseReason.ConnectionLost);
        else if (owner.State != ConnectionState.Open) _input.Clear(owner.Pool);
        else _input.Trim(owner.Pool);
    }

    private bool TryDeliverRecord(int length)
    {
        ArraySegment<byte> plain = default;
        try
        {
            bool hasData = _records!.TryDecrypt(_input.Segment.AsMemory(0, length), owner.Pool, out plain);
            _input.Consume(length, owner.Pool);
            if (plain.Count > 0) owner.Deliver(plain);
            else if (hasData) owner.DeliverEnd();
            return true;
        }
        catch (Exception error) when (IsFaultOfSession(error))
        {
            return false;
        }
        finally
        {
            if (plain.Array is not null) owner.Pool.Return(plain.Array);
        }
    }
}
