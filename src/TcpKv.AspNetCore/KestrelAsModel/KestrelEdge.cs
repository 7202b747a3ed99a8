using System.Buffers;
using System.IO.Pipelines;
using System.Net;
using System.Net.Security;
using System.Net.Sockets;
using Microsoft.AspNetCore.Connections;
using Microsoft.AspNetCore.Connections.Features;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Http.Features;
using Microsoft.AspNetCore.Server.Kestrel.Core;
using Microsoft.AspNetCore.Server.Kestrel.Core.Features;
using Microsoft.AspNetCore.Server.Kestrel.Https;
using TcpKv.Engine;
using TcpKv.Engine.Core;
using TcpKv.Engine.Edge;
using TcpKv.Engine.Edge.Certificates;
using TcpKv.Engine.Edge.Proxy;
using TcpKv.Engine.Edge.Tls;

namespace TcpKv.AspNetCore.KestrelAsModel;

/// <summary>
/// The engine's edge as connection middleware: the PROXY header, the limit on an address, and Kestrel's own TLS with
/// the close_notify that it lacks.
/// </summary>
internal sealed class KestrelEdge(Listener listener)
{
    private static readonly TimeSpan CloseNotifyTimeout = TimeSpan.FromSeconds(3);
    private static readonly TimeSpan PermitPollPeriod = TimeSpan.FromMilliseconds(50);

    private readonly PortEdge _edge = listener.Edge;

    public static void Add(ListenOptions port, Listener listener)
    {
        var edge = new KestrelEdge(listener);
        port.Use(next => connection => edge.AdmitAsync(connection, next));
        if (listener.Edge is { BeginsWithTls: true, Tls: { } tls })
        {
            port.UseHttps(new TlsHandshakeCallbackOptions
            {
                OnConnection = hello => new(ChooseOptions(tls, hello)),

                // Our own time-out runs from the accept, and Kestrel's can't be disabled.
                HandshakeTimeout = TimeSpan.FromSeconds(OptionRange.Seconds.Most),
            });
        }
        if (!listener.Edge.IsPlain) port.Use(next => connection => edge.ServeAsync(connection, next));
    }

    /// <summary>Sends close_notify, if the connection has TLS.</summary>
    public static async Task SendCloseNotifyAsync(ConnectionContext connection)
    {
        if (connection.Features.Get<ISslStreamFeature>() is { SslStream: { CanWrite: true } stream })
            await stream.ShutdownAsync().ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
    }

    // Kestrel then reads the end of the stream, which ends a handshake. If the read were cancelled, it would only read again.
    private static void HangUp(ConnectionContext connection)
    {
        try
        {
            connection.Features.GetRequiredFeature<IConnectionSocketFeature>().Socket.Shutdown(SocketShutdown.Both);
        }
        catch (Exception error) when (error is SocketException or ObjectDisposedException)
        {
            // It has gone already.
        }
    }

    private static SslServerAuthenticationOptions ChooseOptions(TlsPort tls, TlsHandshakeCallbackContext hello)
    {
        KestrelClient client = hello.Connection.Features.GetRequiredFeature<KestrelClient>();
        if (client.TlsOptions is { } chosen) return chosen;

        client.Failure = new(HandshakeFault.ServerName);
        SslServerAuthenticationOptions options = tls.OptionsFor(hello.ClientHelloInfo.ServerName, out ClientCheck? check);
        client.CertificateCheck = client.Wire!.ClientCheck = check;
        client.Failure = new(HandshakeFault.Negotiation);

        // Left null, it would be filled with HTTP's names.
        options.ApplicationProtocols ??= [];
        return client.TlsOptions = options;
    }

    private async Task ServeAsync(ConnectionContext connection, ConnectionDelegate next)
    {
        KestrelClient client = connection.Features.GetRequiredFeature<KestrelClient>();
        client.Permit?.Dispose();
        if (_edge.BeginsWithTls && await FindRefusalAsync(connection, client) is { } refusal)
        {
            client.Failure = refusal;
            return;
        }
        client.IsEstablished = true;
        client.HandshakeClock?.Dispose();
        client.HandshakeClock = null;
        await next(connection);
        if (!client.IsHandedOver)
            await SendCloseNotifyAsync(connection).WaitAsync(CloseNotifyTimeout).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
    }

    private async ValueTask<HandshakeFailure?> FindRefusalAsync(ConnectionContext connection, KestrelClient client)
    {
        TlsPort tls = _edge.Tls!;
        SslStream stream = connection.Features.GetRequiredFeature<ISslStreamFeature>().SslStream;
        HandshakeFailure? refusal = client.CertificateCheck?.Conclude(stream);
        await client.Wire!.EndClientCheckAsync();
        if (refusal is not null || tls.Options.AdmitClient is null) return refusal;

        // Not ConnectionClosed, which Kestrel also signals when a client only half-closes.
        CancellationToken timeout = client.HandshakeClock?.Token ?? default;
        refusal = await tls.AskApplicationAsync(tls.Describe(stream), timeout).WaitAsync(timeout);
        if (refusal is not null) await SendCloseNotifyAsync(connection);
        return refusal;
    }

    private async Task AdmitAsync(ConnectionContext connection, ConnectionDelegate next)
    {
        var client = new KestrelClient { IsEstablished = _edge.IsPlain };
        connection.Features.Set(client);
        try
        {
            if (_edge.IsPlain || await TryPassAsync(connection, client)) await next(connection);
            if (client.Wire is not null) await client.Wire.EndClientCheckAsync();
        }
        catch (Exception error) when (!client.IsEstablished && error is IOException or OperationCanceledException)
        {
            // The peer has left, or has run out of time. Both are counted below.
        }
        finally
        {
            client.HandshakeClock?.Dispose();
            client.Permit?.Dispose();
            if (client.CertificateCheck?.Refusal is { } refusal) client.Failure = refusal;
            else if (client.HandshakeClock is { IsCancellationRequested: true }) client.Failure = new(HandshakeFault.Timeout);
            else if (client.Permit is { IsRevoked: true }) client.Failure = HandshakeLimiter.Stalled;
            if (!client.IsEstablished) _edge.NoteFailure(client.EndPoint, client.Failure.Fault, client.Failure.Detail);
            if (!client.IsHandedOver)
            {
                client.CountedIn?.Leave(client.EndPoint!.Address);
                listener.Server.Admission.Release();
            }
        }
    }

    private async Task<bool> TryPassAsync(ConnectionContext connection, KestrelClient client)
    {
        if (listener.Timeouts.HandshakeTicks > 0)
        {
            client.HandshakeClock = new CancellationTokenSource(TimeSpan.FromTicks(listener.Timeouts.HandshakeTicks));
            client.HandshakeClock.Token.Register(() => HangUp(connection));
        }

        client.EndPoint = connection.RemoteEndPoint as IPEndPoint;
        if (_edge.ExpectsProxyHeader(client.EndPoint) && !await TryReadHeaderAsync(connection.Transport.Input, client)) return false;

        connection.RemoteEndPoint = client.EndPoint;
        if (!_edge.TryEnter(client.EndPoint, out AddressLimit? limit))
        {
            // It has been counted as refused.
            client.IsEstablished = true;
            return false;
        }
        client.CountedIn = limit;
        if (!_edge.BeginsWithTls) return true;

        connection.Transport = client.Wire = new CountingWriter(connection.Transport);
        return await TryGetPermitAsync(connection, client);
    }

    // Kestrel reads ahead meanwhile, so a client that waits is watched for sending more than a hello.
    private async Task<bool> TryGetPermitAsync(ConnectionContext connection, KestrelClient client)
    {
        PipeReader input = connection.Transport.Input;
        bool hasWaited = false;
        while (true)
        {
            ReadResult read = await input.ReadAsync();
            bool isTooLarge = read.Buffer.Length > HandshakeLimiter.MaxHelloBytes;
            input.AdvanceTo(read.Buffer.Start);
            if (isTooLarge) client.Failure = HandshakeLimiter.HelloTooLarge;
            if (isTooLarge || read.IsCompleted) return false;

            client.Permit ??= listener.ServerEdge.HandshakeLimiter.Request(() =>
            {
                if (client.Permit is { IsRevoked: true }) HangUp(connection);
            });
            if (client.Permit.IsGranted) break;

            hasWaited = true;
            client.HandshakeClock?.CancelAfter(Timeout.InfiniteTimeSpan);
            await Task.Delay(PermitPollPeriod);
        }
        if (hasWaited) client.HandshakeClock?.CancelAfter(TimeSpan.FromTicks(listener.Timeouts.HandshakeTicks));

        // Kestrel doesn't say which side a handshake is waiting for, so all the time counts as the client's.
        client.Permit.AwaitPeer();
        return true;
    }

    private static async Task<bool> TryReadHeaderAsync(PipeReader input, KestrelClient client)
    {
        var header = new ProxyHeader();
        while (await input.ReadAsync() is { Buffer: { IsEmpty: false } buffer })
        {
            OperationStatus status = header.Read(buffer.FirstSpan, out int used);
            input.AdvanceTo(buffer.GetPosition(used));
            if (status == OperationStatus.NeedMoreData) continue;

            client.Proxy = header.Info;
            client.EndPoint = header.Info?.Client ?? client.EndPoint;
            if (status != OperationStatus.Done) client.Failure = new(HandshakeFault.ProxyHeader);
            return status == OperationStatus.Done;
        }
        return false;
    }
}
