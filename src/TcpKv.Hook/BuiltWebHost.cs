using Microsoft.AspNetCore.Hosting;
using Microsoft.Extensions.Configuration;
using Microsoft.Extensions.DependencyInjection;

namespace TcpKv.Hook;

/// <summary>A host that is being built, as the builder that <c>UseTcpKv()</c> takes, so that the app gets just what that line would give it.</summary>
internal sealed class BuiltWebHost(IConfiguration configuration, IServiceCollection services) : IWebHostBuilder
{
    public IWebHostBuilder ConfigureServices(Action<IServiceCollection> configureServices) => ConfigureServices((_, _) => configureServices(services));

    public IWebHostBuilder ConfigureServices(Action<WebHostBuilderContext, IServiceCollection> configureServices)
    {
        configureServices(new WebHostBuilderContext { Configuration = configuration }, services);
        return this;
    }

    public string? GetSetting(string key) => configuration[key];

    public IWebHostBuilder UseSetting(string key, string? value) => throw TooLate();

    public IWebHostBuilder ConfigureAppConfiguration(Action<WebHostBuilderContext, IConfigurationBuilder> configureDelegate) => throw TooLate();

    [Obsolete("The interface still has it.")]
    public IWebHost Build() => throw TooLate();

    private static NotSupportedException TooLate() => new("Only services can be added to a host that is being built.");
}
