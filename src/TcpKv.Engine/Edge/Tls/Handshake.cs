using System.Buffers;
using System.Diagnostics.CodeAnalysis;
using System.Net.Security;
using TcpKv.Engine.Core;
using TcpKv.Engine.Edge.Certificates;

namespace TcpKv.Engine.Edge.Tls;

/// <summary>
/// One TLS handshake, in steps: each takes the records that have come, on one of the <see cref="HandshakeThreads"/>.
/// While a step is under way the connection's thread may only ask <see cref="IsBusy"/>, or <see cref="Abandon"/> it.
/// </summary>
[SuppressMessage("Design", "CA1001", Justification = "The stage takes the records over, or abandons them.")]
internal sealed class Handshake(TlsPort port, Connection connection)
{
    private readonly Lock _gate = new();
    private byte[] _input = [];
    private HandshakePermit? _permit;
    private SslServerAuthenticationOptions? _options;
    private ClientCheck? _clientCheck;
    private HandshakeFailure? _failure;
    private CancellationTokenSource? _closed;
    private Task<HandshakeFailure?>? _applicationCheck;
    private volatile bool _isBusy;
    private bool _isAbandoned;

    public bool IsBusy => _isBusy;

    public bool HasBegun => Records is not null;

    /// <summary>Whether the records are done with, though the client may still be refused.</summary>
    public bool HasNegotiated => Records is { IsEstablished: true };

    public bool HasSucceeded => HasNegotiated && _failure is null && _applicationCheck is null or { IsCompleted: true, Result: null };

    public HandshakeFailure? Failure => _failure
        ?? (_applicationCheck is { IsCompleted: true } ? _applicationCheck.Result : null)
        ?? (!HasNegotiated && _permit is { IsRevoked: true } ? HandshakeLimiter.Stalled : null);

    /// <summary>What the last step has to say to the peer.</summary>
    public ArrayBufferWriter<byte> Output { get; } = new();

    /// <summary>How much of its input the last step took. The rest is the client's first request.</summary>
    public int UsedBytes { get; private set; }

    /// <summary>Made by the first step, so that a peer that says nothing costs little.</summary>
    public RecordLayer? Records { get; private set; }

    /// <summary>False if the handshake must wait for memory. The connection is woken when it has some.</summary>
    public bool TryBeginStep(ReadOnlySpan<byte> records)
    {
        _permit ??= connection.Listener.ServerEdge.HandshakeLimiter.Request(connection.Schedule);
        if (!_permit.IsGranted) return false;

        _permit.AwaitServer();
        _input = records.ToArray();
        _isBusy = true;
        connection.Listener.ServerEdge.Handshakes.Queue(this);
        return true;
    }

    /// <summary>Called once the last step's output is on its way, if the next step needs more from the peer.</summary>
    public void AwaitPeer() => _permit?.AwaitPeer();

    public void RunStep()
    {
        try
        {
            if (!Volatile.Read(ref _isAbandoned)) FeedRecords();
        }
        catch (Exception error)
        {
            _failure = _clientCheck?.Refusal
                ?? new(error is UnknownServerNameException ? HandshakeFault.ServerName : HandshakeFault.Negotiation, error.GetBaseException().Message);
        }
        if (_clientCheck is not null) Output.Write(_clientCheck.TakeLastFlight());

        bool isAbandoned;
        lock (_gate) (_isBusy, isAbandoned) = (false, _isAbandoned);
        if (isAbandoned) Release();
        connection.Schedule();
    }

    public void Abandon()
    {
        bool mustRelease;
        lock (_gate) (mustRelease, _isAbandoned) = (!_isBusy && !_isAbandoned, true);
        if (mustRelease) Release();
    }

    /// <summary>Adds close_notify to <see cref="Output"/> if it was the application that refused the client. The session is sound then.</summary>
    public void NotifyOfRefusal()
    {
        if (_applicationCheck is not { IsCompleted: true, Result: not null }) return;

        Records!.RedirectOutput(bytes => Output.Write(bytes));
        Records.WriteCloseNotify();
    }

    private void Write(ReadOnlySpan<byte> flight)
    {
        if (_clientCheck?.TryHold(flight) != true) Output.Write(flight);
    }

    private void FeedRecords()
    {
        Records ??= new RecordLayer(AuthenticateAsync, Write);
        UsedBytes = Records.ContinueHandshake(_input);
        _input = [];
        if (!Records.IsEstablished) return;

        _permit!.Dispose();
        _failure = _clientCheck?.Conclude(Records.Stream);
        if (_failure is not null || port.Options.AdmitClient is null) return;

        _closed = new CancellationTokenSource();
        _applicationCheck = port.AskApplicationAsync(port.Describe(Records.Stream), _closed.Token);
        _applicationCheck.GetAwaiter().UnsafeOnCompleted(connection.Schedule);
    }

    private async Task<SslStream> AuthenticateAsync(Stream records)
    {
        var stream = new SslStream(records);
        try
        {
            await stream.AuthenticateAsServerAsync(ChooseOptions, state: null).ConfigureAwait(false);
            return stream;
        }
        catch
        {
            await stream.DisposeAsync().ConfigureAwait(false);
            throw;
        }
    }

    private ValueTask<SslServerAuthenticationOptions> ChooseOptions(
        SslStream stream, SslClientHelloInfo hello, object? state, CancellationToken cancellation) =>
        new(_options ??= port.OptionsFor(hello.ServerName, out _clientCheck));

    private void Release()
    {
        _input = [];
        _permit?.Dispose();
        if (_applicationCheck is { IsCompleted: false })
        {
            // The application still has the client's certificate, and what it registered on the token mustn't run on a loop.
            _ = _closed!.CancelAsync();
            _applicationCheck.GetAwaiter().UnsafeOnCompleted(Records!.Dispose);
        }
        else
        {
            Records?.Dispose();
        }
    }
}
