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
using TcpKv.Engine.Edge;
using TcpKv.Engine.Edge.Proxy;
using TcpKv.Engine.Edge.Tls;

namespace TcpKv.AspNetCore.KestrelAsModel;

/// <summary>
/// The engine's edge as connection middleware: the PROXY header, the limit on an address, and Kestrel's own TLS with
/// the close_notify that it lacks.
/// </summary>
internal sealed class KestrelEdge(Listener listener)
{
    private static readonly TimeSpan FarewellTimeout = TimeSpan.FromSeconds(3);

    private readonly PortEdge _edge = listener.Edge;

    public static void Add(ListenOptions port, Listener listener)
    {
        var edge = new KestrelEdge(listener);
        port.Use(next => connection => edge.AdmitAsync(connection, next));
        if (listener.Edge.Tls is { } tls)
        {
            port.UseHttps(new TlsHandshakeCallbackOptions
            {
                OnConnection = hello => new(ChooseOptions(tls, hello)),

                // Ours runs from the accept. Kestrel's can't be turned off.
                HandshakeTimeout = TimeSpan.FromSeconds(OptionRange.Seconds.Most),
            });
        }
        if (!listener.Edge.IsPlain) port.Use(next => connection => ServeAsync(connection, next));
    }

    /// <summary>Sends close_notify, if the connection has TLS.</summary>
    public static async Task SayFarewellAsync(ConnectionContext connection)
    {
        if (connection.Features.Get<ISslStreamFeature>() is { SslStream: { CanWrite: true } stream })
            await stream.ShutdownAsync().ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
    }

    // Kestrel then reads the end of the stream, which ends a handshake. A cancelled read it would only try again.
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
        client.Fault = HandshakeFault.ServerName;
        SslServerAuthenticationOptions options = tls.OptionsFor(hello.ClientHelloInfo.ServerName, () => client.Fault = HandshakeFault.ClientCertificate);
        client.Fault = HandshakeFault.Negotiation;

        // Left null, it would be filled with HTTP's names.
        options.ApplicationProtocols ??= [];
        return options;
    }

    private static async Task ServeAsync(ConnectionContext connection, ConnectionDelegate next)
    {
        KestrelClient client = connection.Features.GetRequiredFeature<KestrelClient>();
        client.IsEstablished = true;
        client.HandshakeClock?.Dispose();
        client.HandshakeClock = null;
        await next(connection);
        if (!client.IsHandedOver)
            await SayFarewellAsync(connection).WaitAsync(FarewellTimeout).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
    }

    private async Task AdmitAsync(ConnectionContext connection, ConnectionDelegate next)
    {
        var client = new KestrelClient { IsEstablished = _edge.IsPlain };
        connection.Features.Set(client);
        try
        {
            if (_edge.IsPlain || await TryPassAsync(connection, client)) await next(connection);
        }
        catch (Exception error) when (!client.IsEstablished && error is IOException or OperationCanceledException)
        {
            // The peer has left, or has run out of time. Both are counted below.
        }
        finally
        {
            client.HandshakeClock?.Dispose();
            if (!client.IsEstablished)
                _edge.NoteFailure(client.EndPoint, client.HandshakeClock is { IsCancellationRequested: true } ? HandshakeFault.Timeout : client.Fault);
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
        if (_edge.Tls is not null) connection.Transport = client.Wire = new CountingWriter(connection.Transport);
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

            client.EndPoint = header.Client ?? client.EndPoint;
            if (status != OperationStatus.Done) client.Fault = HandshakeFault.ProxyHeader;
            return status == OperationStatus.Done;
        }
        return false;
    }
}
