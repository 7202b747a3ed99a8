using System.Diagnostics.CodeAnalysis;
using System.Net.Security;
using System.Security.Cryptography;
using System.Security.Cryptography.X509Certificates;

namespace TcpKv.Engine.Edge.Certificates;

/// <summary>
/// Checks clients' certificates against a set of authorities, and fetches nothing from the network. The platform trusts
/// only roots, so it builds the chain and checks the signatures, and the chain is validated here, up to the first of ours.
/// </summary>
internal sealed class ClientTrust(X509Certificate2Collection authorities)
{
    private const string ClientAuthentication = "1.3.6.1.5.5.7.3.2";
    private const X509ChainStatusFlags NoRootAbove = X509ChainStatusFlags.PartialChain | X509ChainStatusFlags.UntrustedRoot;

    /// <summary>For a port that asks for no certificate. A session from another port may bring one, which the platform would refuse.</summary>
    [SuppressMessage("Security", "CA5359", Justification = "The port admits anyone, and shows the certificate to nobody.")]
    public static void AcceptAnyClient(SslServerAuthenticationOptions options)
    {
        options.CertificateChainPolicy = CreateOfflinePolicy();
        options.RemoteCertificateValidationCallback = static (_, _, _, _) => true;
    }

    public X509ChainPolicy CreatePolicy() => CreatePolicy(authorities);

    /// <summary>Null if the client is admitted.</summary>
    /// <param name="client">Its certificate.</param>
    /// <param name="chain">What the handshake built under <see cref="CreatePolicy()"/>, if it built anything.</param>
    /// <param name="isResumed">A resumed session has lost its chain. Any other client is validated on what it sent, and on nothing that others did.</param>
    public HandshakeFailure? Check(X509Certificate2 client, X509Chain? chain, bool isResumed)
    {
        if (chain is not null && Validate(client, chain) is null) return null;

        // A client that hasn't resumed gets a second try too, since it may have sent another issue of our authority's certificate.
        KnownChain[] chains = isResumed ? KnownIntermediates.Shared.Recall(client) : [];
        HandshakeFailure? firstRefusal = null;
        foreach (KnownChain known in chains.DefaultIfEmpty(KnownChain.Empty))
        {
            List<X509Certificate2> remembered = known.Load();
            HandshakeFailure? refusal = ValidateAgain(client, [.. chain?.ChainPolicy.ExtraStore ?? [], .. remembered]);
            remembered.ForEach(certificate => certificate.Dispose());
            if (refusal is null) return null;

            firstRefusal ??= refusal;
        }
        return firstRefusal;
    }

    private static HandshakeFailure? FindFault(X509ChainElement link, bool isAuthority)
    {
        X509Certificate2 certificate = link.Certificate;
        X509ChainStatusFlags faults = link.ChainElementStatus.Aggregate(X509ChainStatusFlags.NoError, (all, one) => all | one.Status);
        if (isAuthority) faults &= ~NoRootAbove;

        // OpenSSL skips the dates at the top of a chain that has no root.
        return faults.HasFlag(X509ChainStatusFlags.NotSignatureValid)
            ? new(HandshakeFault.ClientCertificateUnknownAuthority, $"'{certificate.Subject}' names '{certificate.Issuer}', but hasn't its signature")
            : DateTime.UtcNow > certificate.NotAfter.ToUniversalTime()
            ? new(HandshakeFault.ClientCertificateExpired, $"'{certificate.Subject}' expired at {certificate.NotAfter.ToUniversalTime():u}")
            : DateTime.UtcNow < certificate.NotBefore.ToUniversalTime()
            ? new(HandshakeFault.ClientCertificateNotYetValid, $"'{certificate.Subject}' isn't valid until {certificate.NotBefore.ToUniversalTime():u}")
            : faults.HasFlag(X509ChainStatusFlags.NotValidForUsage)
            ? new(HandshakeFault.ClientCertificateKeyUsage, $"the key usage of '{certificate.Subject}', or of its authority, doesn't allow client authentication")
            : faults != X509ChainStatusFlags.NoError
            ? new(HandshakeFault.ClientCertificateInvalid, $"'{certificate.Subject}' has {faults}")
            : null;
    }

    private static HandshakeFailure? FindFaultOfKey(X509Certificate2 client) =>
        client.Extensions.OfType<X509KeyUsageExtension>().Any(usage => (usage.KeyUsages & (X509KeyUsageFlags.DigitalSignature | X509KeyUsageFlags.KeyAgreement)) == 0)
            ? new(HandshakeFault.ClientCertificateKeyUsage, $"the key usage of '{client.Subject}' doesn't allow signatures")
            : null;

    private static bool IsInDate(X509Certificate2 certificate) =>
        DateTime.UtcNow >= certificate.NotBefore.ToUniversalTime() && DateTime.UtcNow <= certificate.NotAfter.ToUniversalTime();

    private static X509ChainPolicy CreateOfflinePolicy() => new()
    {
        TrustMode = X509ChainTrustMode.CustomRootTrust,
        RevocationMode = X509RevocationMode.NoCheck,
        DisableCertificateDownloads = true,
    };

    private static X509ChainPolicy CreatePolicy(X509Certificate2Collection trusted)
    {
        X509ChainPolicy policy = CreateOfflinePolicy();
        policy.CustomTrustStore.AddRange(trusted);
        policy.ApplicationPolicy.Add(new Oid(ClientAuthentication));
        return policy;
    }

    /// <summary>Null if the client is admitted.</summary>
    private HandshakeFailure? Validate(X509Certificate2 client, X509Chain chain)
    {
        List<X509ChainElement> links = [.. chain.ChainElements];
        int top = links.FindIndex(link => authorities.Any(link.Certificate.IsSameAs));
        if (top < 0) return new(HandshakeFault.ClientCertificateUnknownAuthority, $"'{client.Subject}' is from '{client.Issuer}', and its chain reaches no trusted authority");

        HandshakeFailure? refusal = links[..(top + 1)].Select((link, index) => FindFault(link, index == top)).FirstOrDefault(fault => fault is not null)
            ?? FindFaultOfKey(client);

        // An authority that isn't a root is remembered too, so that the client still resumes once its root has replaced it.
        // Below the top, a certificate that names itself as its issuer links an authority's new key to its old one.
        X509Certificate2 authority = links[top].Certificate;
        int count = authority.NamesAsIssuer(authority) ? top - 1 : top;
        if (refusal is null && count > 0) KnownIntermediates.Shared.Remember(client, links.Skip(1).Take(count).Select(link => link.Certificate));
        return refusal;
    }

    private HandshakeFailure? ValidateAgain(X509Certificate2 client, X509Certificate2[] intermediates)
    {
        // OpenSSL prefers our copy of an authority, even an expired one, to the renewal that the client sent.
        X509Certificate2Collection current = [.. authorities.Where(IsInDate)];
        HandshakeFailure? refusal = BuildAndValidate(client, intermediates, current);

        // The authorities that are out of date can still name the cause.
        return refusal is { Fault: HandshakeFault.ClientCertificateUnknownAuthority } && current.Count < authorities.Count
            ? BuildAndValidate(client, intermediates, authorities)
            : refusal;
    }

    private HandshakeFailure? BuildAndValidate(X509Certificate2 client, X509Certificate2[] intermediates, X509Certificate2Collection trusted)
    {
        using var chain = new X509Chain { ChainPolicy = CreatePolicy(trusted) };
        try
        {
            X509Certificate2Collection candidates = [.. intermediates.Where(one => !trusted.Any(one.HasSameHolderAs))];
            chain.ChainPolicy.ExtraStore.AddRange(candidates);
            chain.Build(client);
            return Validate(client, chain);
        }
        finally
        {
            foreach (X509ChainElement link in chain.ChainElements) link.Certificate.Dispose();
        }
    }
}
