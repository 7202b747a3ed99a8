using System.Diagnostics.CodeAnalysis;
using System.Net;
using System.Net.Sockets;
using Microsoft.Extensions.DependencyInjection;
using TcpKv.Engine.Edge.Listening;
using TcpKv.Engine.Hosting;

namespace TcpKv.Engine;

/// <summary>Adds ports to the host's <see cref="TcpServer"/>.</summary>
public sealed class TcpServerBuilder
{
    internal TcpServerBuilder(IServiceCollection services) => Services = services;

    internal IServiceCollection Services { get; }

    /// <summary>
    /// Serves a port with a new <typeparamref name="THandler"/> per connection. Its constructor's arguments are injected
    /// from a scope of the connection's own, which is disposed once the connection and its pending tasks have ended.
    /// </summary>
    /// <param name="port">The port, or 0 for any free one.</param>
    /// <param name="options">The port's settings; by default it is named after the handler.</param>
    public TcpServerBuilder Listen<[DynamicallyAccessedMembers(DynamicallyAccessedMemberTypes.PublicConstructors)] THandler>(
        int port, ListenerOptions? options = null)
        where THandler : FrameHandler => Listen<THandler>(ListenAddress.From(port), options);

    /// <inheritdoc cref="Listen{THandler}(int, ListenerOptions?)" path="/summary"/>
    /// <param name="endPoint">An <see cref="IPEndPoint"/>, a Unix socket, or a <see cref="DnsEndPoint"/> for localhost.</param>
    /// <param name="options">The port's settings; by default it is named after the handler.</param>
    public TcpServerBuilder Listen<[DynamicallyAccessedMembers(DynamicallyAccessedMemberTypes.PublicConstructors)] THandler>(
        EndPoint endPoint, ListenerOptions? options = null)
        where THandler : FrameHandler => Listen<THandler>(ListenAddress.From(endPoint), options);

    /// <inheritdoc cref="Listen{THandler}(int, ListenerOptions?)" path="/summary"/>
    /// <param name="socket">A socket that is bound already. It stays the caller's, to close once the host has stopped.</param>
    /// <param name="options">The port's settings; by default it is named after the handler.</param>
    public TcpServerBuilder Listen<[DynamicallyAccessedMembers(DynamicallyAccessedMemberTypes.PublicConstructors)] THandler>(
        Socket socket, ListenerOptions? options = null)
        where THandler : FrameHandler => Listen<THandler>(ListenAddress.From(socket), options);

    /// <summary>Serves a port with the handlers that <paramref name="createHandler"/> makes, one per connection.</summary>
    /// <param name="port">The port, or 0 for any free one.</param>
    /// <param name="createHandler">It gets the root provider, and may be called by several threads at once.</param>
    /// <param name="options">The port's settings, or null for the defaults.</param>
    public TcpServerBuilder Listen(int port, Func<IServiceProvider, FrameHandler> createHandler, ListenerOptions? options = null)
    {
        ArgumentNullException.ThrowIfNull(createHandler);
        return Add((server, provider) => server.Listen(port, () => createHandler(provider), options));
    }

    /// <inheritdoc cref="Listen(int, Func{IServiceProvider, FrameHandler}, ListenerOptions?)" path="/summary"/>
    /// <param name="endPoint">An <see cref="IPEndPoint"/>, a Unix socket, or a <see cref="DnsEndPoint"/> for localhost.</param>
    /// <param name="createHandler">It gets the root provider, and may be called by several threads at once.</param>
    /// <param name="options">The port's settings, or null for the defaults.</param>
    public TcpServerBuilder Listen(EndPoint endPoint, Func<IServiceProvider, FrameHandler> createHandler, ListenerOptions? options = null)
    {
        ArgumentNullException.ThrowIfNull(createHandler);
        return Add((server, provider) => server.Listen(endPoint, () => createHandler(provider), options));
    }

    /// <inheritdoc cref="Listen(int, Func{IServiceProvider, FrameHandler}, ListenerOptions?)" path="/summary"/>
    /// <param name="socket">A socket that is bound already. It stays the caller's, to close once the host has stopped.</param>
    /// <param name="createHandler">It gets the root provider, and may be called by several threads at once.</param>
    /// <param name="options">The port's settings, or null for the defaults.</param>
    public TcpServerBuilder Listen(Socket socket, Func<IServiceProvider, FrameHandler> createHandler, ListenerOptions? options = null)
    {
        ArgumentNullException.ThrowIfNull(createHandler);
        return Add((server, provider) => server.Listen(socket, () => createHandler(provider), options));
    }

    /// <summary>Has <paramref name="listen"/> called as the host starts.</summary>
    private TcpServerBuilder Add(Action<TcpServer, IServiceProvider> listen)
    {
        Services.AddSingleton(new PortRegistration(listen));
        return this;
    }

    private TcpServerBuilder Listen<[DynamicallyAccessedMembers(DynamicallyAccessedMemberTypes.PublicConstructors)] THandler>(
        ListenAddress address, ListenerOptions? options)
        where THandler : FrameHandler
    {
        ObjectFactory<THandler> create = ActivatorUtilities.CreateFactory<THandler>([]);
        return Add((server, provider) =>
        {
            new DependencyCheck(Services, provider).Require(typeof(THandler));
            IServiceScopeFactory scopes = provider.GetRequiredService<IServiceScopeFactory>();
            server.Listen(address, () => CreateInScope(create, scopes.CreateAsyncScope()), options ?? new() { Name = typeof(THandler).Name });
        });
    }

    private static FrameHandler CreateInScope<THandler>(ObjectFactory<THandler> create, AsyncServiceScope scope)
        where THandler : FrameHandler
    {
        try
        {
            THandler handler = create(scope.ServiceProvider, null);
            handler.Scope = scope;
            return handler;
        }
        catch
        {
            _ = Task.Run(() => scope.DisposeAsync().AsTask());
            throw;
        }
    }
}
