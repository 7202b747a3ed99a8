using Microsoft.AspNetCore.Hosting;
using Microsoft.Extensions.Configuration;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Options;
using TcpKv.AspNetCore.Dispatching;
using TcpKv.AspNetCore.Transport;
using TcpKv.Engine;
using TcpKv.Engine.Hosting;

namespace TcpKv.Hook;

/// <summary>Gives an app what the package would. Only this type names TcpKv's own, so they must be findable before it is used.</summary>
internal static class TransportSetup
{
    /// <summary>Made before <c>Main</c>, and settled by the first web host that is built.</summary>
    private static OutboundChoice? _earlyChoice;

    /// <summary>
    /// The pool reads its spin limit once, and a connection that is opened before polling begins is never polled. Neither can wait for
    /// the app's configuration, so they follow the sources that an app has by default.
    /// </summary>
    public static void BeforeMain()
    {
        try
        {
            TcpServerOptions options = TcpServerSection.Read(DefaultSources());
            PoolSpinning.Follow(TransportSettings.WhyOffWith(options) is null);

            // Polling begins with a test on a socket, after which a setting that Main makes would be ignored.
            if (HookedApp.NamesWebApplication() && !HookedApp.NamesSocketSetting()) (_earlyChoice ??= new OutboundChoice()).Decide(options);
        }
        catch (Exception error) when (error is TcpServerStartException or InvalidDataException or FormatException or IOException or UnauthorizedAccessException)
        {
            // If the app reads these sources too, the mistake is reported when it does.
        }
    }

    /// <exception cref="TcpServerStartException">The section isn't one that TcpKv can read, and the app can do without TcpKv.</exception>
    public static void Add(HostBuilderContext context, IServiceCollection services)
    {
        // The variables must also turn TcpKv off in an app whose configuration reads none.
        IConfiguration configuration = Variables().AddConfiguration(context.Configuration).Build();
        OutboundChoice? earlyChoice = Interlocked.Exchange(ref _earlyChoice, null);
        try
        {
            PoolSpinning.Follow(TransportSettings.WhyOffWith(TcpServerSection.Read(configuration)) is null);
        }
        catch (TcpServerStartException) when (HookedApp.IsCompared || HasTrustedProxies(configuration))
        {
            // Running without TcpKv would do more harm than the error with which the transport stops the start.
        }
        catch (TcpServerStartException)
        {
            earlyChoice?.Decide(new TcpServerOptions { Enabled = false });
            throw;
        }
        if (earlyChoice is not null) services.AddSingleton(earlyChoice);

        // The transport adds a reader of the section only if there is none.
        services.AddSingleton<IConfigureOptions<TcpServerOptions>>(new TcpServerSection(configuration));
        WebHostBuilderTcpKvExtensions.AddTransport(configuration, services);
    }

    private static IConfigurationBuilder Variables() => new ConfigurationBuilder().AddEnvironmentVariables();

    private static IConfiguration DefaultSources()
    {
        string[] arguments = Environment.GetCommandLineArgs()[1..];
        IConfiguration host = new ConfigurationBuilder().AddEnvironmentVariables("ASPNETCORE_").AddEnvironmentVariables("DOTNET_").AddCommandLine(arguments).Build();
        string root = Path.GetFullPath(host[HostDefaults.ContentRootKey] is { Length: > 0 } given ? given : ".");
        IConfigurationBuilder sources = new ConfigurationBuilder()
            .AddJsonFile(Path.Combine(root, "appsettings.json"), optional: true)
            .AddJsonFile(Path.Combine(root, $"appsettings.{host[HostDefaults.EnvironmentKey] ?? Environments.Production}.json"), optional: true)
            .AddEnvironmentVariables()
            .AddCommandLine(arguments);
        if (HookedApp.IsCompared) ComparisonSetup.AddSettings(sources);
        return sources.Build();
    }

    private static bool HasTrustedProxies(IConfiguration configuration) => configuration.GetSection(TcpServerSection.Name).AsEnumerable()
        .Any(setting => setting.Key.EndsWith(nameof(TcpServerOptions.TrustedProxies), StringComparison.OrdinalIgnoreCase) && !string.IsNullOrEmpty(setting.Value));
}
